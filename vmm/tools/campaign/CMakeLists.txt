twinvm_module(campaign twinvm_experiment twinvm_machine nlohmann_json::nlohmann_json
  PkgConfig::sqlite PkgConfig::toml)
twinvm_optimise_lightly(twinvm_campaign)
