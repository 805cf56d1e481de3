#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "base/checksum.h"
#include "base/clock.h"
#include "world/file.h"

namespace twinvm::ras {

/// What can be injected into a disk's back end.
enum class DiskFault { hang, io, corrupt };

/// One file behind a disk. A thread makes its requests, so that one that hangs can be left behind.
class DiskBackend {
 public:
  DiskBackend(world::FilePtr file, Duration timeout) : file_(std::move(file)), timeout_(timeout) {}
  DiskBackend(const DiskBackend&) = delete;
  DiskBackend& operator=(const DiskBackend&) = delete;
  ~DiskBackend();

  /// Nothing if it timed out. The back end has then been reset, and the request may be made again.
  /// Throws a LostCopy unless its data still has the checksum `sum` when its turn comes.
  std::optional<Reply> attempt(const Request& request, Checksum sum);

  /// Makes the next so many requests go wrong. Any thread may call.
  void inject(DiskFault fault, unsigned requests);

  const world::FilePtr& file() const { return file_; }
  std::string path() const;

 private:
  struct Lane;

  std::optional<Reply> outlast_stragglers(const Request& request, Instant deadline);
  std::optional<DiskFault> take_fault(const Request& request);

  world::FilePtr file_;
  Duration timeout_;
  std::shared_ptr<Lane> lane_;
  std::thread thread_;
  /// Lanes that were left behind with a write or a flush, which may yet happen.
  std::vector<std::shared_ptr<Lane>> stragglers_;
  std::atomic<DiskFault> fault_{};
  std::atomic<unsigned> faults_left_ = 0;
};

}  // namespace twinvm::ras
