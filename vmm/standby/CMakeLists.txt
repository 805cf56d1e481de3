twinvm_module(standby twinvm_machine twinvm_replay PkgConfig::gnutls)
