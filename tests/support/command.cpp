#include "support/command.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/error.h"

namespace twinvm::test {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> environment = current_environment();
  std::erase_if(environment, [&](const std::string& entry) {
    return changes.contains(entry.substr(0, entry.find('=')));
  });
  for (const auto& [name, value] : changes)
    environment.push_back(fmt::format("{}={}", name, value));
  return environment;
}

std::string excerpt(const std::string& text) {
  constexpr std::size_t kEach = 1000;
  if (text.size() <= 2 * kEach) return testing::PrintToString(text);
  return fmt::format("{} ... {} ({} bytes)", testing::PrintToString(text.substr(0, kEach)),
                     testing::PrintToString(text.substr(text.size() - kEach)), text.size());
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "\n  status " << outcome.status << "\n  stdout " << excerpt(outcome.out)
                << "\n  stderr " << excerpt(outcome.err) << '\n';
}

Outcome run(const Command& command) { return Running{command}.finish(); }

Running::Running(const Command& command)
    : command_(command), deadline_(Clock::now() + command.timeout) {
  std::signal(SIGPIPE, SIG_IGN);  // A program need not read its input.
  Launch launch{.arguments = command.arguments,
                .environment = environment_with(command.environment),
                .directory = command.directory};
  if (command.terminal) {
    out_.fd = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
    checked(::unlockpt(terminal()), "unlockpt");
    const Fd side{checked(::ioctl(terminal(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "pty")};
    in_ = Fd{checked(::fcntl(terminal(), F_DUPFD_CLOEXEC, 0), "dup")};
    launch.descriptors = {{0, side.get()}, {1, side.get()}, {2, side.get()}};
    launch.prepare = [] { return ::setsid() >= 0 && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0; };
    child_.emplace(launch);
  } else {
    Pipe in;
    Pipe out;
    Pipe err;
    // Room for what is printed while the test is busy elsewhere.
    ::fcntl(out.reader.get(), F_SETPIPE_SZ, kMiB);
    launch.descriptors = {{0, in.reader.get()}, {1, out.writer.get()}, {2, err.writer.get()}};
    child_.emplace(launch);
    in_ = std::move(in.writer);
    out_.fd = std::move(out.reader);
    err_.fd = std::move(err.reader);
  }
  ::fcntl(in_.get(), F_SETFL, O_NONBLOCK);
}

void Running::send(std::string_view text) {
  command_.input += text;
  if (in_ && Clock::now() >= next_write_) write();
}

void Running::close_input() {
  closing_ = true;
  if (sent_ == command_.input.size()) in_ = {};
}

void Running::close_output() { out_.fd = {}; }

bool Running::await(Output& output, std::string_view text) {
  for (;;) {
    const std::size_t found = output.text.find(text, output.matched);
    if (found != std::string::npos) {
      output.matched = found + text.size();
      return true;
    }
    if (!output.fd || !pump()) return false;
  }
}

bool Running::flush() {
  while (in_ && sent_ < command_.input.size() && pump()) {
  }
  return sent_ == command_.input.size();
}

Outcome Running::wait() {
  while ((out_.fd || err_.fd || (in_ && sent_ < command_.input.size())) && pump()) {
  }
  const bool in_time = child_->wait_until(deadline_).has_value();
  child_->signal(SIGKILL);
  Outcome outcome{shell_status(child_->wait()), out_.text, err_.text};
  EXPECT_TRUE(in_time) << testing::PrintToString(command_.arguments) << " ran out of time"
                       << outcome;
  return outcome;
}

Outcome Running::finish() {
  close_input();
  return wait();
}

/// Moves some bytes. Returns false once the time is up.
bool Running::pump() {
  const Instant now = Clock::now();
  if (now >= deadline_) return false;
  const bool unsent = in_ && sent_ < command_.input.size();
  const bool pausing = unsent && now < next_write_;
  std::array<pollfd, 3> events{{{unsent && !pausing ? in_.get() : -1, POLLOUT},
                                {out_.fd.get(), POLLIN},
                                {err_.fd.get(), POLLIN}}};
  const timespec left = to_timespec((pausing ? next_write_ : deadline_) - now);
  ::ppoll(events.data(), events.size(), &left, nullptr);
  if (events[0].revents != 0) write();
  if (events[1].revents != 0) out_.read();
  if (events[2].revents != 0) err_.read();
  return true;
}

void Running::write() {
  std::string_view rest = std::string_view{command_.input}.substr(sent_);
  if (command_.input_pause > 0s) rest = rest.substr(0, command_.input_chunk);
  const ssize_t count = ::write(in_.get(), rest.data(), rest.size());
  if (count < 0) {
    if (errno != EAGAIN && errno != EINTR) in_ = {};
    return;
  }
  sent_ += count;
  next_write_ = Clock::now() + command_.input_pause;
  if (closing_) close_input();
}

void Running::Output::read() {
  std::array<char, 64 * kKiB> block;
  const ssize_t count = ::read(fd.get(), block.data(), block.size());
  if (count > 0) {
    text.append(block.data(), count);
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    fd = {};
  }
}

}  // namespace twinvm::test
