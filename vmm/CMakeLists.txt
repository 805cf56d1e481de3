# Each folder depends only on those above it.
add_subdirectory(base)
add_subdirectory(kvm)
add_subdirectory(nested)
add_subdirectory(x86)
add_subdirectory(world)
add_subdirectory(replica)
add_subdirectory(pc)
add_subdirectory(telemetry)
add_subdirectory(machine)
add_subdirectory(inject)
add_subdirectory(control)

# The command needs a platform to run.
if(TARGET twinvm_process)
  add_subdirectory(cli)
endif()
