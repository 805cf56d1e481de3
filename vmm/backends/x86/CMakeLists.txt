twinvm_module(x86 twinvm_cpu PkgConfig::capstone)
