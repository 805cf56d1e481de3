twinvm_module(inject twinvm_replica)
