#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <compare>
#include <memory>
#include <string>

#include "base/fd.h"
#include "world/request.h"

namespace twinvm::world {

/// Tells inodes apart.
struct Identity {
  dev_t device = 0;
  ino_t inode = 0;

  auto operator<=>(const Identity&) const = default;
  void serialize(auto& archive) { archive(device, inode); }
};

inline Identity identity_of(const struct stat& status) { return {status.st_dev, status.st_ino}; }

class File;
using FilePtr = std::shared_ptr<File>;

/// A file, or the errno that says why there is none.
struct Found {
  FilePtr file;
  int error = 0;
};

/// An open file, or a mere position in the tree as with O_PATH. A name is one path component, and
/// is never followed if it is a symbolic link. Where an entry is changed, it may end in a slash.
class File {
 public:
  explicit File(const struct stat& status) : status_(status) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  /// As it was when the file was opened.
  const struct stat& status() const { return status_; }
  mode_t type() const { return status_.st_mode & S_IFMT; }
  Identity identity() const { return identity_of(status_); }

  /// The host's descriptor, if reads and writes really go to one. Otherwise -1.
  virtual int descriptor() const = 0;

  /// Serves a request whose handle or place is this file.
  virtual Reply perform(const Request& request) = 0;

  /// Opens this file anew, or an unnamed one in this directory for O_TMPFILE.
  virtual Found open(int flags, mode_t mode, mode_t umask) = 0;

  // ---- For directories

  virtual Found lookup(const std::string& name) = 0;
  virtual Found create(const std::string& name, int flags, mode_t mode, mode_t umask) = 0;

  /// Serves make_node, make_symlink or remove.
  virtual std::int64_t change_entry(const std::string& name, const Request& request) = 0;
  virtual std::int64_t rename(const std::string& name, File& to, const std::string& new_name,
                              unsigned flags) = 0;
  virtual std::int64_t link(File& source, const std::string& name) = 0;

 private:
  struct stat status_;
};

/// Negative for a file that cannot seek.
inline std::int64_t offset_of(File& file) {
  return file.perform({.op = Op::seek, .args = {0, SEEK_CUR}}).result;
}

/// As from F_GETFL, or 0 if the host has no descriptor of it.
inline int flags_on_host(const File& file) {
  return std::max(::fcntl(file.descriptor(), F_GETFL), 0);
}

inline struct stat current_status(File& file) {
  const Reply reply = file.perform({.op = Op::stat});
  return reply.result < 0 ? file.status() : load<struct stat>(reply.data);
}

/// Where Files come from: the host, or an overlay on it. Every effect on a file passes through a
/// File that was made here.
class FileSystem {
 public:
  /// Why the guest has a descriptor that it did not open.
  enum class Role { standard_output, inherited, device };

  virtual ~FileSystem() = default;

  virtual Found root() = 0;
  virtual Found working_directory() = 0;
  virtual Found create_anonymous() = 0;
  virtual FilePtr adopt(FilePtr host, Role role) = 0;
};

/// A system call's result, as a Reply has it.
inline std::int64_t result_of(std::int64_t result) { return result < 0 ? -errno : result; }

/// A size from a request, which may hold anything.
inline std::size_t transfer_size(std::int64_t size) {
  return std::min(static_cast<std::size_t>(size), kLargestTransfer);
}

/// The reply of a system call that fills a buffer and returns how much it used.
Reply fill(std::size_t size, auto&& system_call) {
  Reply reply{.data = Bytes(size)};
  reply.result = result_of(system_call(reinterpret_cast<char*>(reply.data.data()), size));
  reply.data.resize(reply.result > 0 ? reply.result : 0);
  reply.sum = checksum(reply.data);
  reply.data.shrink_to_fit();  // The log keeps it.
  return reply;
}

inline Reply reply_with(ByteView data) {
  return {static_cast<std::int64_t>(data.size()), copy_of(data), checksum(data)};
}

}  // namespace twinvm::world
