twinvm_module(replica twinvm_x86 twinvm_world)
