twinvm_module(pc twinvm_replica twinvm_devices PkgConfig::elfutils PkgConfig::libarchive)
