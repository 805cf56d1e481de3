twinvm_module(world twinvm_base PkgConfig::slirp)
