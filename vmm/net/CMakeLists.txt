twinvm_module(net twinvm_base PkgConfig::slirp)
