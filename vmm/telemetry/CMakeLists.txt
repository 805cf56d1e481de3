twinvm_module(telemetry twinvm_base)
