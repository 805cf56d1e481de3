twinvm_module(base fmt::fmt cereal::cereal PkgConfig::xxhash Threads::Threads)
