#include "backends/nested/files/locks.h"

#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "base/clock.h"

namespace twinvm::nested::files {
namespace {

/// The kernel inside drops a file's cached pages when it sees a new modification time, and that
/// time advances in ticks. So a lock is kept until the next writer's time must be a new one.
void outlast_modification_time(int fd) {
  struct stat status {};
  timespec now{};
  timespec tick{};
  ::fstat(fd, &status);
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  ::clock_getres(CLOCK_REALTIME_COARSE, &tick);
  const Duration age = to_duration(now) - to_duration(status.st_mtim);
  if (std::chrono::abs(age) < to_duration(tick)) std::this_thread::sleep_for(to_duration(tick));
}

}  // namespace

void Locks::test(fuse_req_t request, NodeId node, const fuse_file_info& file, struct flock range) {
  range.l_pid = 0;
  const int fd = holder(node, file);
  if (fd < 0 || ::fcntl(fd, F_OFD_GETLK, &range) < 0) {
    fuse_reply_err(request, errno);
    return;
  }
  range.l_pid = 0;  // The host's processes have no number inside.
  fuse_reply_lock(request, &range);
}

void Locks::set(fuse_req_t request, NodeId node, const fuse_file_info& file, struct flock range,
                bool wait) {
  range.l_pid = 0;
  if (range.l_type == F_UNLCK) outlast_modification_time(file.fh);
  const auto attempt = [=, this] {
    const int fd = holder(node, file);
    return fd < 0 || ::fcntl(fd, F_OFD_SETLK, &range) < 0 ? errno : 0;
  };
  answer(request, attempt, wait);
}

void Locks::set_whole(fuse_req_t request, const fuse_file_info& file, int operation) {
  if ((operation & LOCK_UN) != 0) outlast_modification_time(file.fh);
  const auto attempt = [=] { return ::flock(file.fh, operation | LOCK_NB) < 0 ? errno : 0; };
  answer(request, attempt, (operation & LOCK_NB) == 0);
}

void Locks::release_owner(NodeId node, std::uint64_t owner) {
  const auto found = holders_.find({node, owner});
  if (found == holders_.end()) return;
  outlast_modification_time(found->second.fd.get());
  holders_.erase(found);
}

void Locks::release_file(int file) {
  std::erase_if(holders_, [&](const auto& entry) { return entry.second.taken_through == file; });
}

void Locks::retry() {
  for (auto& [request, attempt] : std::exchange(waiters_, {})) {
    if (fuse_req_interrupted(request) != 0) {
      fuse_reply_err(request, EINTR);
    } else {
      answer(request, std::move(attempt), true);
    }
  }
}

int Locks::holder(NodeId node, const fuse_file_info& file) {
  const std::pair key{node, file.lock_owner};
  if (const auto found = holders_.find(key); found != holders_.end()) return found->second.fd.get();
  for (const int access : {O_RDWR, O_RDONLY, O_WRONLY}) {
    if (Fd fd{::open(nodes_.path(node).c_str(), access | O_CLOEXEC)}; fd) {
      return holders_.emplace(key, Holder{std::move(fd), static_cast<int>(file.fh)})
          .first->second.fd.get();
    }
  }
  return -1;
}

void Locks::answer(fuse_req_t request, Attempt attempt, bool wait) {
  const int error = attempt();
  if (error == EAGAIN && wait) {
    waiters_.emplace_back(request, std::move(attempt));
  } else {
    fuse_reply_err(request, error);
  }
}

}  // namespace twinvm::nested::files
