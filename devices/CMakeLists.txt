twinvm_module(devices twinvm_base)
