twinvm_module(durable twinvm_state)
