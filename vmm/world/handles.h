#pragma once

#include <map>
#include <memory>
#include <vector>

#include "world/aliases.h"
#include "world/channel.h"
#include "world/paths.h"

namespace twinvm::world {

/// The table of Handles, and the requests that name files by path.
class Handles {
 public:
  /// Starts with the descriptors that this process inherited.
  explicit Handles(std::unique_ptr<FileSystem> file_system);

  Reply inheritance() const { return inheritance_; }

  FileSystem& file_system() const { return *file_system_; }

  /// Null if the handle is not open, or its closing has been promised.
  ChannelPtr find(Handle handle) const;

  Handle adopt(FilePtr device);
  Reply create_anonymous();
  Reply make_notifier();
  /// Takes a descriptor that another process has sent.
  InheritedDescriptor take_passed(Fd fd);
  Handle next_handle();
  bool is_inherited(const File& file) const { return inherited_.contains(file.identity()); }
  Aliases& aliases() { return aliases_; }

  /// Returns the error of a write that failed late, or 0.
  std::int64_t close(Handle handle, bool keep_locks);

  /// Where the handle and path of a request lead.
  Route route(const Request& request) const;
  Route route(Handle start, const std::string& path, Last last, std::uint64_t resolve = 0) const;

  /// Serves a request whose place is this file.
  Reply perform_on_place(File& file, const Request& request) const;

  Reply open(const Route& route, const Request& request);
  Reply change_entry(const Request& request);
  Reply add_watch(const File& file, const Request& request) const;

  /// Closing any descriptor of a file drops the process's record locks on it. So once the guest may
  /// hold some, not even a read-only open of that file can be taken back.
  bool may_be_locked(const File& file) const { return locked_.contains(file.identity()); }

  bool holds_exclusive_lock(const File& file) const;

  /// Serves lock_file or lock_range.
  Reply lock(Channel& channel, const Request& request);

  /// Remembers what such a request has done, which was made with the file at `offset`.
  void note_lock(Channel& channel, const Request& request, std::int64_t result,
                 std::int64_t offset);

  /// Takes the locks that a channel remembers. Throws an Error if someone else has one.
  void take_locks(Channel& channel);

  /// Drops the process's record locks on a file.
  void release_locks(File& file);

  void set_journal(Journal* journal);
  Journal* journal() const { return journal_; }

 private:
  friend class Capture;
  friend class HostCaster;
  friend class HostShadow;
  friend class Reopening;

  void release_process_locks(const File& file, const Locks::Lock& range);
  void park(Channel& channel);
  FilePtr unpark(File& target, int flags);
  void inherit(const std::vector<int>& descriptors);
  Channel& insert(Handle handle, FilePtr file);
  Reply opened(const Found& found, int flags);

  std::unique_ptr<FileSystem> file_system_;
  FilePtr root_;
  Found working_directory_;
  std::map<Handle, ChannelPtr> channels_;
  Handle last_ = Handle::standard_error;
  Reply inheritance_;
  /// The files that the guest may hold record locks on. Each has the descriptors that are kept open
  /// only for their sake, by the flags that they were opened with.
  std::map<Identity, std::multimap<int, FilePtr>> locked_;
  std::map<Identity, int> inherited_;  ///< By which descriptor, even if that is closed now.
  Aliases aliases_;
  Journal* journal_ = nullptr;
};

/// Lets this process have as many descriptors as it may.
void raise_descriptor_limit();

}  // namespace twinvm::world
