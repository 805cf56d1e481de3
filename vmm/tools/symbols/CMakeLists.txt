twinvm_module(symbols twinvm_replica PkgConfig::elfutils)
twinvm_optimise_lightly(twinvm_symbols)
