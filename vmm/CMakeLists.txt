# Each library depends only on those above it.
foreach(folder
    base
    backends/cpu backends/x86 backends/kvm backends/direct backends/nested backends/hosts
    world
    engine/replica engine/checkpoint engine/rendezvous engine/lockstep engine/machine
    platforms/pc platforms/process
    storage/state storage/replay storage/durable
    standby
    tools/trace
    tools/gdb tools/inject tools/symbols tools/experiment tools/campaign
    tools/control tools/images tools/launch tools/libvirt
    cli)
  add_subdirectory(${folder})
endforeach()
