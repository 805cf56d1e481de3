#pragma once

#include <fcntl.h>

#include <functional>
#include <map>
#include <vector>

#include "backends/nested/files/fuse.h"
#include "backends/nested/files/nodes.h"

namespace twinvm::nested::files {

/// File locks taken inside, held as real locks of the host. Each owner inside gets an open file of
/// its own here, so that owners exclude one another as they do the host's processes.
class Locks {
 public:
  explicit Locks(const Nodes& nodes) : nodes_(nodes) {}

  // Each of these replies to the request, at once or when a lock that it waits for is granted.
  void test(fuse_req_t request, NodeId node, const fuse_file_info& file, struct flock range);
  void set(fuse_req_t request, NodeId node, const fuse_file_info& file, struct flock range,
           bool wait);
  void set_whole(fuse_req_t request, const fuse_file_info& file, int operation);

  /// The owner has closed a descriptor for the file.
  void release_owner(NodeId node, std::uint64_t owner);

  /// An open file is gone, and with it the locks that it owned itself.
  void release_file(int file);

  /// The server may not block, so requests that wait are tried again now and then.
  bool waiting() const { return !waiters_.empty(); }
  void retry();

 private:
  struct Holder {
    Fd fd;
    int taken_through;
  };

  /// Returns an errno, or 0 if the lock is granted.
  using Attempt = std::function<int()>;

  int holder(NodeId node, const fuse_file_info& file);
  void answer(fuse_req_t request, Attempt attempt, bool wait);

  const Nodes& nodes_;
  std::map<std::pair<NodeId, std::uint64_t>, Holder> holders_;
  std::vector<std::pair<fuse_req_t, Attempt>> waiters_;
};

}  // namespace twinvm::nested::files
