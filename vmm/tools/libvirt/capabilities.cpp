#include "tools/libvirt/capabilities.h"

#include "backends/kvm/trial.h"

namespace twinvm::libvirt {
namespace {

using control::Json;

constexpr unsigned kMostCpus = 64;

Json named(std::initializer_list<const char*> names) {
  Json list = Json::array();
  for (const char* name : names) list.push_back({{"name", name}});
  return list;
}

}  // namespace

control::Command constant(Json value) {
  return {.run = [value = std::move(value)](const Json&) { return control::at_once(value); },
          .any_parameters = true};
}

control::Commands capability_commands() {
  const bool kvm = !kvm::try_access();
  control::Commands commands{
      {"query-target", constant({{"arch", "x86_64"}})},
      {"query-kvm", constant({{"enabled", kvm}, {"present", kvm}})},
      // libvirt gives this machine no devices of its own choosing, and no addresses.
      {"query-machines", constant(Json::array({{{"name", "microvm"},
                                                {"cpu-max", kMostCpus},
                                                {"is-default", true},
                                                {"hotpluggable-cpus", false}}}))},
      // With no model at all, libvirt 9.0 crashes on <cpu mode='host-model'/>.
      {"query-cpu-definitions", constant(named({"qemu64"}))},
      {"qom-list-types",
       constant(named({"tcg-accel", "virtio-mmio", "isa-serial", "virtio-blk-device",
                       "virtio-net-device", "virtio-rng-device", "rng-random", "pvpanic"}))}};
  // Each lists optional features, and libvirt gives up on an emulator that cannot be asked.
  for (const char* name : {"query-qmp-schema", "device-list-properties", "qom-list-properties",
                           "query-command-line-options", "query-migrate-capabilities",
                           "query-tpm-models", "query-tpm-types"}) {
    commands[name] = constant(Json::array());
  }
  return commands;
}

}  // namespace twinvm::libvirt
