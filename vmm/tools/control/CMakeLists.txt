twinvm_module(control twinvm_machine twinvm_inject nlohmann_json::nlohmann_json)
set_source_files_properties(session.cpp PROPERTIES
  COMPILE_DEFINITIONS TWINVM_VERSION="${PROJECT_VERSION}")
twinvm_optimise_lightly(twinvm_control)
