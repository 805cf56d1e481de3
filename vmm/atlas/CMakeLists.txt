twinvm_module(atlas twinvm_replica PkgConfig::elfutils)
