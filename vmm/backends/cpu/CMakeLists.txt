twinvm_module(cpu twinvm_base)
