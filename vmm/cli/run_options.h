#pragma once

#include "cli/command_line.h"
#include "tools/launch/options.h"

namespace twinvm::cli {

constexpr const char* kHostHelp =
    "What runs the guest: auto (the default), direct, native (this host's KVM) or nested";
constexpr const char* kCpuHelp =
    "Their features: host (the default), or x86-64-v2, x86-64-v3 or x86-64-v4";

unsigned parse_cpus(const std::string& text);
std::uint64_t parse_memory(const std::string& text);
Duration parse_interval(const std::string& text);

void add_run_options(Command& command, launch::RunOptions& options);
/// Those of a booted guest, which a resumed one needs too.
void add_device_options(Command& command, launch::RunOptions& options);

}  // namespace twinvm::cli
