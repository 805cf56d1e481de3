twinvm_module(direct twinvm_cpu twinvm_x86)
target_sources(twinvm_direct PRIVATE stub.S)
