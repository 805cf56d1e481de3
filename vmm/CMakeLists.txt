# Each folder depends only on those above it.
add_subdirectory(base)
add_subdirectory(kvm)
add_subdirectory(nested)
add_subdirectory(x86)
add_subdirectory(world)
add_subdirectory(replica)
