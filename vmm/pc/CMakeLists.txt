twinvm_module(pc twinvm_replica twinvm_devices twinvm_ras PkgConfig::elfutils PkgConfig::libarchive)
