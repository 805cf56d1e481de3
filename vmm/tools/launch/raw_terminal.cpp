#include "tools/launch/raw_terminal.h"

#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace twinvm::launch {
namespace {

// A signal handler has no other way to these.
termios original;
std::atomic<bool> changed = false;

void put_back() {
  if (changed.exchange(false)) ::tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

void put_back_and_die(int number) {
  put_back();
  ::raise(number);
}

bool in_background() {
  const pid_t group = ::tcgetpgrp(STDIN_FILENO);
  return group >= 0 && group != ::getpgrp();
}

}  // namespace

RawTerminal::RawTerminal() {
  if (::tcgetattr(STDIN_FILENO, &original) < 0 || in_background()) return;

  struct sigaction action {};
  action.sa_handler = put_back_and_die;
  action.sa_flags = SA_RESETHAND;
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE}) {
    ::sigaction(number, &action, nullptr);
  }

  termios raw = original;
  ::cfmakeraw(&raw);
  raw.c_oflag = original.c_oflag;  // TwinVM's own lines end in a bare newline.
  changed = true;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

RawTerminal::~RawTerminal() { put_back(); }

}  // namespace twinvm::launch
