twinvm_module(libvirt twinvm_control)
