twinvm_module(kvm twinvm_cpu)
