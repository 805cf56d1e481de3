#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/child.h"

namespace twinvm::nested {

/// QEMU running the nested host, whose first process waits for the agent's path on the link.
///
/// Booting takes seconds, so it is done once for each boot of the real host and each size of
/// machine. The state is saved in the cache, and later runs resume from it.
class Emulator {
 public:
  explicit Emulator(std::uint64_t memory);

  /// Our ends of the machine's two serial ports.
  Fd take_link() { return std::move(link_); }
  Fd take_file_port() { return std::move(file_port_); }

  const Child& process() const { return *qemu_; }

  /// For when it has ended unasked: throws an Error with the last words of QEMU and the kernel.
  [[noreturn]] void fail_with_console();

 private:
  void boot_and_save();
  void start(const std::vector<std::string>& options, std::map<int, int> descriptors);

  std::vector<std::string> machine_;
  std::filesystem::path image_;
  std::filesystem::path state_;
  Fd console_;
  Fd link_;
  Fd file_port_;
  std::optional<Child> qemu_;
};

}  // namespace twinvm::nested
