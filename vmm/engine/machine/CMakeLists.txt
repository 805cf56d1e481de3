twinvm_module(machine twinvm_lockstep)
target_sources(twinvm_machine PRIVATE ${PROJECT_SOURCE_DIR}/guest/self_test.S)
