twinvm_module(gdb twinvm_replay)
