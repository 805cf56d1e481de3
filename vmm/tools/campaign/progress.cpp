#include "tools/campaign/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace twinvm::campaign {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

std::size_t terminal_width() {
  constexpr std::size_t kUsual = 80;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : kUsual;
}

std::string as_clock(double seconds) {
  const auto whole = static_cast<std::uint64_t>(seconds);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

Progress::Progress(std::string label, std::uint64_t done, std::uint64_t total)
    : label_(std::move(label)),
      first_(done),
      total_(total),
      visible_(::isatty(STDERR_FILENO) != 0 && done < total) {
  show(done);
}

Progress::~Progress() {
  if (visible_) std::fputs(kClearLine, stderr);
}

void Progress::show(std::uint64_t done) {
  constexpr std::size_t kBarWidth = 16;
  if (!visible_) return;
  done = std::min(done, total_);
  std::string line =
      fmt::format("twinvm: {} [{:<{}}] {}/{}", label_, std::string(kBarWidth * done / total_, '#'),
                  kBarWidth, done, total_);
  if (done > first_) {
    const double rate = static_cast<double>(done - first_) / to_seconds(Clock::now() - start_);
    line += fmt::format(", {:.{}f}/s, {} left", rate, rate < 10 ? 1 : 0,
                        as_clock(static_cast<double>(total_ - done) / rate));
  }
  // A line that wraps could not be drawn over.
  std::fputs((kClearLine + line.substr(0, terminal_width() - 1)).c_str(), stderr);
}

}  // namespace twinvm::campaign
