#include "platforms/pc/console.h"

#include <poll.h>

#include <cerrno>
#include <csignal>

#include "base/error.h"

namespace twinvm::pc {
namespace {

constexpr std::uint8_t kQuitKey = 'x';

Outcome output_failure(int error) {
  if (error == EPIPE) return {status::kSignalBase + SIGPIPE};
  return {status::kFailure, fmt::format("cannot write the console: {}", describe_errno(error))};
}

}  // namespace

void Console::print(ByteView text, devices::GuestTime now) {
  if (output_.empty()) due_ = now + kBatchTime;
  output_.insert(output_.end(), text.begin(), text.end());
}

void Console::feed(devices::Uart& uart) {
  if (input_.empty()) return;
  const auto taken = static_cast<std::ptrdiff_t>(uart.receive(input_));
  input_.erase(input_.begin(), input_.begin() + taken);
}

void Console::attend(World& world, devices::GuestTime now) {
  if (wants_input()) read(world);
  if (now >= due_ || output_blocked_) flush(world);
}

void Console::redirect(Handle to) {
  std::size_t waiting = output_.size();
  for (const auto& [handle, size] : routes.earlier) waiting -= size;
  if (waiting != 0) routes.earlier.emplace_back(routes.last, waiting);
  routes.last = to;
}

void Console::flush(World& world) {
  auto& earlier = routes.earlier;
  while (!output_.empty()) {
    const ByteView part =
        ByteView{output_}.first(earlier.empty() ? output_.size() : earlier.front().second);
    const std::int64_t count =
        world.call({.op = Op::write, .handle = target(), .data = copy_of(part)}).result;
    output_blocked_ = count == -EAGAIN || count == 0;
    if (output_blocked_) return;
    if (count < 0) hang_up_ = output_failure(static_cast<int>(-count));
    const std::int64_t done = count < 0 ? std::ssize(part) : count;
    output_.erase(output_.begin(), output_.begin() + done);
    if (!earlier.empty() && (earlier.front().second -= done) == 0) earlier.erase(earlier.begin());
  }
}

void Console::read(World& world) {
  const Reply reply =
      world.call({.op = Op::read, .handle = Handle::standard_input, .args = {kMostBuffered}});
  // A serial line has no end of file: it just falls silent.
  input_ended_ = reply.result <= 0 && reply.result != -EAGAIN;
  for (const std::uint8_t key : reply.data) type(key);
  if (input_ended_ && escaped_) type(kEscapeKey);
}

void Console::type(std::uint8_t key) {
  if (!std::exchange(escaped_, false)) {
    escaped_ = key == kEscapeKey;
    if (!escaped_) input_.push_back(key);
  } else if (key == kQuitKey) {
    hang_up_ = Outcome{};
  } else {
    input_.push_back(kEscapeKey);
    if (key != kEscapeKey) input_.push_back(key);
  }
}

devices::GuestTime Console::deadline() const {
  return output_.empty() || output_blocked_ ? devices::kNoDeadline : due_;
}

void Console::add_interests(Wakeup& wakeup) const {
  if (wants_input()) wakeup.interests.push_back({Handle::standard_input, POLLIN});
  if (output_blocked_) wakeup.interests.push_back({target(), POLLOUT});
}

}  // namespace twinvm::pc
