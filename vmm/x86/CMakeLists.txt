twinvm_module(x86 twinvm_kvm PkgConfig::capstone)
