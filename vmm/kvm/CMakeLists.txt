twinvm_module(kvm twinvm_base)
