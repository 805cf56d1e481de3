#include "world/disk/backend.h"

#include <condition_variable>
#include <mutex>

#include "base/seal.h"

namespace twinvm::ras {
namespace {

/// Whether it matters that `late` happens before `next`.
bool must_precede(const Request& late, const Request& next) {
  if (next.op == Op::sync) return true;
  if (late.op != Op::write_at || next.op != Op::write_at || late == next) return false;
  return late.args[0] < next.args[0] + std::ssize(next.data) &&
         next.args[0] < late.args[0] + std::ssize(late.data);
}

}  // namespace

/// A thread, and the request that it has in hand.
struct DiskBackend::Lane {
  using Lock = std::unique_lock<std::mutex>;

  void serve(world::File& file) {
    Lock lock{mutex};
    for (;;) {
      changed.wait(lock, [this] { return !reply || closed; });
      if (reply) return;
      // An injected hang lasts until the reset, which aborts the request.
      if (hangs) changed.wait(lock, [this] { return closed; });
      lock.unlock();
      Reply result = hangs ? Reply{-ECANCELED} : file.perform(request);
      lock.lock();
      reply = std::move(result);
      changed.notify_all();
    }
  }

  void start(const Request& next, bool hang) {
    const Lock lock{mutex};
    request = next;
    hangs = hang;
    reply.reset();
    changed.notify_all();
  }

  std::optional<Reply> await(Instant deadline) {
    // In steps, so that time for which the whole process was stopped counts as only one of them.
    constexpr int kSteps = 10;
    const Duration step = (deadline - Clock::now()) / kSteps;
    Lock lock{mutex};
    for (int i = 0; i < kSteps && !reply; ++i) {
      changed.wait_for(lock, step, [this] { return reply.has_value(); });
    }
    if (!reply) return std::nullopt;
    return Reply{reply->result, std::move(reply->data)};
  }

  void close() {
    const Lock lock{mutex};
    closed = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  Request request;
  std::optional<Reply> reply = Reply{};  ///< Empty while the request is in hand.
  bool hangs = false;
  bool closed = false;
};

DiskBackend::~DiskBackend() {
  if (!lane_) return;
  lane_->close();
  thread_.join();
}

std::optional<Reply> DiskBackend::attempt(const Request& request, Checksum sum) {
  const Instant deadline = Clock::now() + timeout_;
  if (auto obstacle = outlast_stragglers(request, deadline); obstacle != Reply{}) return obstacle;
  if (checksum(request.data) != sum) throw LostCopy{"disk"};
  const std::optional<DiskFault> fault = take_fault(request);
  if (fault == DiskFault::io) return Reply{-EIO};

  if (!lane_) {
    lane_ = std::make_shared<Lane>();
    thread_ = std::thread{[lane = lane_, file = file_] { lane->serve(*file); }};
  }
  lane_->start(request, fault == DiskFault::hang);
  std::optional<Reply> reply = lane_->await(deadline);
  if (reply) {
    if (fault == DiskFault::corrupt && !reply->data.empty()) {
      reply->data[0] ^= 1;
      reply->sum.reset();  // It stands for what the device gave.
    }
    return reply;
  }
  lane_->close();
  thread_.detach();
  if (request.op != Op::read_at) stragglers_.push_back(lane_);
  lane_.reset();
  return std::nullopt;
}

/// An empty reply if the request may go ahead.
std::optional<Reply> DiskBackend::outlast_stragglers(const Request& request, Instant deadline) {
  for (auto next = stragglers_.begin(); next != stragglers_.end();) {
    const std::shared_ptr<Lane> lane = *next;
    if (!must_precede(lane->request, request)) {
      ++next;
      continue;
    }
    std::optional<Reply> reply = lane->await(deadline);
    if (!reply) return std::nullopt;
    next = stragglers_.erase(next);
    // The kernel tells only one flush of a lost write.
    if (lane->request.op == Op::sync && !lane->hangs && reply->result < 0) return reply;
  }
  return Reply{};
}

void DiskBackend::inject(DiskFault fault, unsigned requests) {
  fault_ = fault;
  faults_left_ = requests;
}

std::optional<DiskFault> DiskBackend::take_fault(const Request& request) {
  const DiskFault fault = fault_;
  if (faults_left_ == 0 || (fault == DiskFault::corrupt && request.op != Op::read_at)) return {};
  --faults_left_;
  return fault;
}

std::string DiskBackend::path() const {
  return std::string{text_of(file_->perform({.op = Op::path_of}).data)};
}

}  // namespace twinvm::ras
