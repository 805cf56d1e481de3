#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "base/checksum.h"
#include "base/fd.h"
#include "support/product.h"
#include "support/scratch.h"

namespace twinvm::test {

/// The options for one of "performance", "reliable" and "overlay".
inline Arguments options_for(const std::string& setting) {
  return setting == "overlay" ? Arguments{"--overlay"} : Arguments{"--mode", setting};
}

/// The mode and the contents of everything in a directory.
inline std::map<std::string, std::string> files_in(const Scratch& scratch) {
  namespace fs = std::filesystem;
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator{scratch.path()}) {
    const fs::file_status status = entry.symlink_status();
    files[entry.path().lexically_relative(scratch.path())] = fmt::format(
        "{} {:o} {:x}", static_cast<int>(status.type()), static_cast<int>(status.permissions()),
        fs::is_regular_file(status) ? checksum(read_file(entry.path())) : 0);
  }
  return files;
}

/// A bash script in which `run PROGRAM` runs a guest, unless the setting is "native".
inline Command script(const std::string& text, const Scratch& scratch, const std::string& setting) {
  Command command{
      .arguments = {"bash", "-c",
                    "set -o pipefail; guest=(\"$@\"); run() { \"${guest[@]}\" \"$@\"; }; " + text,
                    "bash"},
      .directory = scratch.path(),
      .environment = {{"PATH", "/usr/bin:/bin"}, {"LC_ALL", "C"}}};
  if (setting == "native") return command;
  for (const std::string& word : under_exec({}, options_for(setting)).arguments) {
    command.arguments.push_back(word);
  }
  return command;
}

}  // namespace twinvm::test
