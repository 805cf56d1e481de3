twinvm_module(replica twinvm_kvm twinvm_x86 twinvm_world)
