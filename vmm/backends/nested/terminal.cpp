#include "backends/nested/terminal.h"

#include <algorithm>

#include "base/error.h"

namespace twinvm::nested {

Terminal::Terminal(const Descriptor& descriptor)
    : descriptor_(descriptor),
      fd_(duplicate(descriptor.numbers.back())),
      ours_alone_(has(STDIN_FILENO) && has(STDOUT_FILENO) && foreground()) {
  checked(::tcgetattr(fd_.get(), &settings_), "the terminal");
}

Endpoint Terminal::endpoint() const {
  return {.source = has(STDIN_FILENO) ? duplicate(STDIN_FILENO) : Fd{},
          .sink = duplicate(fd_.get()),
          .eof_key = settings_.c_cc[VEOF]};
}

termios Terminal::settings_inside() const {
  termios settings = settings_;
  if (!ours_alone_) {
    settings.c_lflag &= ~ECHO;
    settings.c_oflag &= ~OPOST;
  }
  return settings;
}

winsize Terminal::window() const {
  winsize window{};
  ::ioctl(fd_.get(), TIOCGWINSZ, &window);
  return window;
}

bool Terminal::foreground() const {
  const pid_t group = ::tcgetpgrp(fd_.get());
  return group < 0 || group == ::getpgrp();  // Only a controlling terminal has a background.
}

void Terminal::claim() {
  if (raw_ || !ours_alone_ || !foreground()) return;
  termios raw = settings_;
  ::cfmakeraw(&raw);
  raw_ = ::tcsetattr(fd_.get(), TCSANOW, &raw) == 0;
}

void Terminal::release() {
  if (std::exchange(raw_, false)) ::tcsetattr(fd_.get(), TCSANOW, &settings_);
}

bool Terminal::has(int fd) const { return std::ranges::count(descriptor_.numbers, fd) > 0; }

}  // namespace twinvm::nested
