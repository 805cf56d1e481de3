file(GLOB sources CONFIGURE_DEPENDS *.cpp)
get_property(modules GLOBAL PROPERTY TWINVM_MODULES)
add_executable(twinvm ${sources})
target_link_libraries(twinvm PRIVATE ${modules} CLI11::CLI11)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS TWINVM_VERSION="${PROJECT_VERSION}")
set_target_properties(twinvm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
twinvm_compile_by_folder(twinvm)
