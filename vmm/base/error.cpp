#include "base/error.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace twinvm {

std::string describe_errno(int error) { return std::generic_category().message(error); }

void fail_errno(std::string_view what) {
  const int error = errno;
  fail("{}: {}", what, describe_errno(error));
}

void say(std::string_view line) {
  const std::string text = fmt::format("twinvm: {}\n", line);
  // If stderr is gone, or is a pipe that nobody reads, there is nobody left to tell.
  constexpr int kPatienceMs = 5000;
  pollfd room{STDERR_FILENO, POLLOUT};
  if (::poll(&room, 1, kPatienceMs) == 0) return;
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace twinvm
