#pragma once

#include <deque>

#include "base/checksum.h"
#include "world/file.h"

namespace twinvm::world {

/// Copies of the promised writes to files, so that the leader can read them back before they are
/// made.
class PromisedBytes {
 public:
  /// `exact` says that the write will go to the offset that it names.
  void add(const File& file, const Request& request, bool exact);
  void drop_oldest() { writes_.pop_front(); }
  void drop_newest() { writes_.pop_back(); }

  /// Serves read_at as if they had been made. Nothing if it cannot be sure of the answer.
  std::optional<Reply> read_back(File& file, const Request& request) const;

 private:
  struct Write {
    Identity file;
    std::int64_t offset = 0;
    Bytes bytes;  ///< Empty if it is not known where they go.
    Checksum sum = 0;
  };

  std::deque<Write> writes_;
};

}  // namespace twinvm::world
