#pragma once

#include "world/overlay/node.h"

namespace twinvm::world {

/// A file of the host's that the guest really reads or writes despite an overlay: its input, its
/// output, a terminal, or a device like /dev/null. Everything else about it is refused.
class GuardedFile final : public File {
 public:
  explicit GuardedFile(FilePtr host) : File(host->status()), host_(std::move(host)) {}

  int descriptor() const override { return host_->descriptor(); }
  Reply perform(const Request& request) override;
  Found open(int flags, mode_t mode, mode_t umask) override;

  // It is never a directory.
  Found lookup(const std::string& /*name*/) override { return {.error = ENOTDIR}; }
  Found create(const std::string& /*name*/, int /*flags*/, mode_t /*mode*/,
               mode_t /*umask*/) override {
    return {.error = ENOTDIR};
  }
  std::int64_t change_entry(const std::string& /*name*/, const Request& /*request*/) override {
    return -ENOTDIR;
  }
  std::int64_t rename(const std::string& /*name*/, File& /*to*/, const std::string& /*new_name*/,
                      unsigned /*flags*/) override {
    return -ENOTDIR;
  }
  std::int64_t link(File& /*source*/, const std::string& /*name*/) override { return -ENOTDIR; }

 private:
  FilePtr host_;
};

/// Whether no write to this device can do lasting harm.
bool is_safe_device(const struct stat& status);

/// Opens a device or FIFO, if it is one that an overlay lets through.
Found open_special(const Node& node, int flags);

}  // namespace twinvm::world
