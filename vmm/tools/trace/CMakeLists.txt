twinvm_module(trace twinvm_rendezvous twinvm_process Zydis::Zydis)
