twinvm_module(base fmt::fmt cereal::cereal PkgConfig::seccomp PkgConfig::xxhash Threads::Threads)
