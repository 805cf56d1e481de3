#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "world/channel.h"
#include "world/paths.h"

namespace twinvm::world {

/// The table of Handles, and the requests that name files by path.
class Handles {
 public:
  /// Starts with the descriptors that this process inherited.
  explicit Handles(std::unique_ptr<FileSystem> file_system);

  Reply inheritance() const { return inheritance_; }

  /// Null if the handle is not open, or its closing has been promised.
  ChannelPtr find(Handle handle) const;

  Handle adopt(Fd fd);
  Reply create_anonymous();
  std::int64_t close(Handle handle);

  /// Where the handle and path of a request lead.
  Route route(const Request& request) const;

  Reply open(const Route& route, const Request& request);
  Reply change_entry(const Request& request);

  /// Closing any descriptor of a file drops the process's record locks on it. So once the guest may
  /// hold some, not even a read-only open of that file can be taken back.
  void note_lock(const File& file) { locked_.insert(file.identity()); }
  bool may_be_locked(const File& file) const { return locked_.contains(file.identity()); }

 private:
  void inherit(const std::vector<int>& descriptors);
  Channel& insert(Handle handle, FilePtr file);
  Handle next_handle();
  Reply opened(const Found& found);
  Route route(Handle start, const std::string& path, Last last) const;

  std::unique_ptr<FileSystem> file_system_;
  FilePtr root_;
  Found working_directory_;
  std::map<Handle, ChannelPtr> channels_;
  Handle last_ = Handle::standard_error;
  Reply inheritance_;
  std::set<Identity> locked_;
};

}  // namespace twinvm::world
