file(GLOB sources CONFIGURE_DEPENDS *.cpp)
get_property(modules GLOBAL PROPERTY TWINVM_MODULES)
add_executable(twinvm ${sources})
target_link_libraries(twinvm PRIVATE ${modules} CLI11::CLI11)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS TWINVM_VERSION="${PROJECT_VERSION}")
set_target_properties(twinvm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
twinvm_compile_by_folder(twinvm)
twinvm_optimise_lightly(twinvm)
target_precompile_headers(twinvm REUSE_FROM standard_headers)

# The program writes its own manual page, so that the options there are never out of date.
if(NOT TWINVM_SANITIZE)
  add_custom_command(TARGET twinvm POST_BUILD COMMAND twinvm manual >${PROJECT_BINARY_DIR}/twinvm.1)
endif()
