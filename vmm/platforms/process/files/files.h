#pragma once

#include <map>
#include <string>

#include "platforms/process/call.h"
#include "platforms/process/files/description.h"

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

  /// `version` is the process's.
  explicit Files(const std::uint32_t& version) : version_(version) {}

  // ---- For the loader and the memory calls

  /// Takes on the descriptors and the umask that TwinVM was started with.
  void inherit(World& world);

  /// What mmap would map. Throws Refusal{ENODEV} for a thing that lives in platform state.
  Mappable mappable(int fd) const;

  /// A handle stays open while it is held. Each description holds its own, and so may a mapping.
  /// `release` returns the result of closing it, or 0. It leaves the guest's record locks alone.
  void hold(Handle handle) { ++holds_[handle]; }
  std::int64_t release(World& world, Handle handle);

  void close_on_exec(World& world);

  /// Where relative paths start.
  Handle working_directory() const { return working_directory_; }

  /// Tells the signalfds that these signals have come. Returns whether any wants one.
  bool announce(SignalSet signals);

  // ---- For the file calls

  const std::map<int, Descriptor>& descriptors() const { return descriptors_; }
  Descriptor& descriptor(int fd);
  Description& at(int fd) { return descriptions_.at(descriptor(fd).description); }

  /// Null if the description has been closed.
  Description* find(ObjectId id);
  Pipe& pipe(PipeEnd end) { return pipes_.at(end.pipe); }
  PipeEnd make_pipe();

  /// The first unused descriptor from `lowest` on. Throws Refusal{EMFILE} if it reaches `limit`.
  int unused(std::uint64_t limit, int lowest = 0) const;

  /// Makes an unused descriptor refer to a new description, or to that of another descriptor.
  int install(int fd, Description description, bool close_on_exec);
  int duplicate(int fd, int original, bool close_on_exec);

  /// Drops the process's record locks on the file, whatever else still refers to it.
  std::int64_t close(World& world, int fd);
  void change_directory(World& world, Handle directory);

  mode_t umask() const { return umask_; }
  void set_umask(mode_t mask) { umask_ = mask; }

  void serialize(auto& archive) {
    archive(descriptors_, descriptions_, references_, pipes_, holds_, next_id_, working_directory_,
            umask_);
  }

 private:
  std::int64_t release(World& world, Handle handle, bool keep_locks);
  void leave(PipeEnd end, unsigned Pipe::*users);

  const std::uint32_t& version_;
  std::map<int, Descriptor> descriptors_;
  std::map<ObjectId, Description> descriptions_;
  std::map<ObjectId, unsigned> references_;
  std::map<ObjectId, Pipe> pipes_;
  std::map<Handle, unsigned> holds_;
  ObjectId next_id_ = 1;
  Handle working_directory_ = Handle::none;
  mode_t umask_ = 0;
};

/// Opens for reading what execveat names by these arguments. The caller holds and releases the
/// handle. Throws a Refusal if it cannot be opened.
Handle open_for_exec(Call& call, int directory, const std::string& path, int flags);

SystemCalls file_system_calls();

}  // namespace twinvm::process
