twinvm_module(launch twinvm_campaign twinvm_control twinvm_durable twinvm_gdb twinvm_hosts
  twinvm_images twinvm_standby)
twinvm_optimise_lightly(twinvm_launch)

add_executable(soak_guest ${PROJECT_SOURCE_DIR}/guest/soak.c)
target_link_options(soak_guest PRIVATE -static -s)
set(soak_guest ${CMAKE_CURRENT_BINARY_DIR}/soak_guest)
add_dependencies(twinvm_launch soak_guest)
target_sources(twinvm_launch PRIVATE soak_guest.S)
set_source_files_properties(soak_guest.S PROPERTIES
  COMPILE_DEFINITIONS SOAK_GUEST="${soak_guest}" OBJECT_DEPENDS ${soak_guest})
