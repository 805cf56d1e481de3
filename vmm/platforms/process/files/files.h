#pragma once

#include <map>
#include <string>

#include "platforms/process/call.h"
#include "platforms/process/files/open_files.h"

namespace twinvm::process {

/// A process's descriptors, working directory and umask. Whatever takes a descriptor that is not
/// open throws Refusal{EBADF}.
class Files {
 public:
  struct Descriptor {
    ObjectId description = 0;
    bool close_on_exec = false;

    void serialize(auto& archive) { archive(description, close_on_exec); }
  };

  struct Mappable {
    Handle handle = Handle::none;
    mode_t type = 0;  ///< The S_IFMT bits.
    bool readable = false;
    bool writable = false;
  };

  explicit Files(OpenFiles& open) : open_(open) {}

  /// Takes on the descriptors and the umask that TwinVM was started with.
  void inherit(World& world);
  void inherit(const Files& parent);

  /// What mmap would map. Throws Refusal{ENODEV} for a thing that lives in platform state.
  Mappable mappable(int fd) const;

  /// Where relative paths start.
  Handle working_directory() const { return working_directory_; }

  const std::map<int, Descriptor>& descriptors() const { return descriptors_; }
  Descriptor& descriptor(int fd);
  Description& at(int fd) { return open_.at(descriptor(fd).description); }

  /// The first unused descriptor from `lowest` on. Throws Refusal{EMFILE} if it reaches `limit`.
  int unused(std::uint64_t limit, int lowest = 0) const;

  /// Makes an unused descriptor refer to a new description, or to that of another descriptor.
  int install(int fd, Description description, bool close_on_exec);
  int duplicate(int fd, int original, bool close_on_exec);

  /// The same for a description whose reference it takes over.
  int adopt(int fd, ObjectId description, bool close_on_exec);
  /// Leaves the reference to the caller. See closing.h.
  ObjectId remove(int fd);

  void change_directory(World& world, Handle directory);

  mode_t umask() const { return umask_; }
  void set_umask(mode_t mask) { umask_ = mask; }

  void serialize(auto& archive) {
    archive(descriptors_);
    until(1, archive, open_);
    archive(working_directory_, umask_);
  }

 private:
  OpenFiles& open_;
  std::map<int, Descriptor> descriptors_;
  mutable int used_below_ = 0;  ///< Only saves searching.
  Handle working_directory_ = Handle::none;
  mode_t umask_ = 0;
};

/// Opens for reading what execveat names by these arguments. The caller holds and releases the
/// handle. Throws a Refusal if it cannot be opened.
Handle open_for_exec(Call& call, int directory, const std::string& path, int flags);

SystemCalls file_system_calls();

}  // namespace twinvm::process
