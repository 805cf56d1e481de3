twinvm_module(state twinvm_checkpoint twinvm_pc twinvm_process PkgConfig::zstd)
