twinvm_module(world twinvm_base PkgConfig::nbd PkgConfig::slirp)
target_link_libraries(twinvm_world PRIVATE nlohmann_json::nlohmann_json)
