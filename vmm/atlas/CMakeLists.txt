twinvm_module(atlas twinvm_replica PkgConfig::elfutils)
twinvm_optimise_lightly(twinvm_atlas)
