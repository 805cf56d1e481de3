#include "base/error.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace twinvm {
namespace {

/// A message may quote whatever a user or a file gave. Its ends say where and what is wrong.
std::string abridged(std::string_view line) {
  constexpr std::size_t kLongestLine = 1000, kLongestText = 5000, kKept = 300;
  const bool one_line = line.find('\n') == std::string_view::npos;
  if (line.size() <= (one_line ? kLongestLine : kLongestText)) return std::string{line};
  const auto start_of_character = [&](std::size_t at) {
    constexpr int kMostContinuations = 3;
    for (int i = 0; i < kMostContinuations && (line[at] & 0xc0) == 0x80; ++i) --at;
    return at;
  };
  const std::size_t head = start_of_character(kKept);
  const std::size_t tail = start_of_character(line.size() - kKept);
  return fmt::format("{}[{} more bytes]{}", line.substr(0, head), tail - head, line.substr(tail));
}

}  // namespace

std::string describe_errno(int error) { return std::generic_category().message(error); }

void fail_errno(std::string_view what) {
  const int error = errno;
  fail("{}: {}", what, describe_errno(error));
}

void say(std::string_view line) {
  const std::string text = fmt::format("twinvm: {}\n", abridged(line));
  // If stderr is gone, or is a pipe that nobody reads, there is nobody left to tell.
  constexpr int kPatienceMs = 5000;
  pollfd room{STDERR_FILENO, POLLOUT};
  if (::poll(&room, 1, kPatienceMs) == 0) return;
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace twinvm
