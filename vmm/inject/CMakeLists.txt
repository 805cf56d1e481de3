twinvm_module(inject twinvm_replica twinvm_ras)
