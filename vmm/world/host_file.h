#pragma once

#include "world/file.h"

namespace twinvm::world {

/// Lets the kernel apply the guest's umask, since a default ACL can override it.
class ScopedUmask {
 public:
  explicit ScopedUmask(mode_t mask) : previous_(::umask(mask)) {}
  ScopedUmask(const ScopedUmask&) = delete;
  ScopedUmask& operator=(const ScopedUmask&) = delete;
  ~ScopedUmask() { ::umask(previous_); }

 private:
  mode_t previous_;
};

/// A file of the host's.
class HostFile : public File {
 public:
  explicit HostFile(Fd fd);

  int descriptor() const override { return fd_.get(); }
  Reply perform(const Request& request) override;
  Found open(int flags, mode_t mode, mode_t umask) override;
  Found lookup(const std::string& name) override;
  Found create(const std::string& name, int flags, mode_t mode, mode_t umask) override;
  std::int64_t change_entry(const std::string& name, const Request& request) override;
  std::int64_t rename(const std::string& name, File& to, const std::string& new_name,
                      unsigned flags) override;
  std::int64_t link(File& source, const std::string& name) override;

 private:
  Reply perform_on_handle(const Request& request);
  Reply perform_on_place(const Request& request) const;

  Fd fd_;
};

/// As openat, but never blocks on a peer, and the descriptor is TwinVM's alone.
Found open_on_host(int directory, const std::string& path, int flags, mode_t mode = 0);

class HostFileSystem final : public FileSystem {
 public:
  Found root() override;
  Found working_directory() override;
  Found create_anonymous() override;
  FilePtr adopt(FilePtr host, Role /*role*/) override { return host; }
};

}  // namespace twinvm::world
