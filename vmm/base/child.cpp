#include "base/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/error.h"

namespace twinvm {
namespace {

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

/// Goes by way of numbers from `spare` up, because one entry's target may be another's source.
bool place(std::map<int, int>& descriptors, int spare) {
  for (auto& [target, source] : descriptors) {
    if (source == Launch::kClosed) continue;
    source = ::fcntl(source, F_DUPFD_CLOEXEC, spare);
    if (source < 0) return false;
  }
  for (const auto& [target, source] : descriptors) {
    if (source == Launch::kClosed) {
      ::close(target);
    } else if (::dup2(source, target) < 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  reader = Fd{ends[0]};
  writer = Fd{ends[1]};
}

std::vector<std::string> current_environment() {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  return environment;
}

Child::Child(const Launch& launch) : last_signal_(launch.last_signal) {
  const std::string& program = launch.arguments.at(0);
  const std::vector<char*> arguments = null_terminated(launch.arguments);
  std::vector<char*> environment = null_terminated(launch.environment);
  std::map<int, int> descriptors = launch.descriptors;
  const int spare = descriptors.empty() ? 0 : descriptors.rbegin()->first + 1;
  Pipe failure;
  failure.writer = Fd{checked(::fcntl(failure.writer.get(), F_DUPFD_CLOEXEC, spare), "dup")};

  const pid_t parent = ::getpid();
  pid_ = checked(::fork(), "fork");
  if (pid_ == 0) {
    reset_signals();
    environ = environment.data();
    if (place(descriptors, spare) && (!launch.prepare || launch.prepare()) &&
        (launch.directory.empty() || ::chdir(launch.directory.c_str()) == 0) &&
        ::prctl(PR_SET_PDEATHSIG, last_signal_) == 0 && ::getppid() == parent) {
      ::execvp(program.c_str(), arguments.data());
    }
    const int error = errno;
    [[maybe_unused]] const auto written = ::write(failure.writer.get(), &error, sizeof error);
    ::_exit(status::kCannotRun);
  }

  failure.writer = {};
  int error = 0;
  if (TEMP_FAILURE_RETRY(::read(failure.reader.get(), &error, sizeof error)) > 0) {
    ::waitpid(pid_, nullptr, 0);
    throw Error(fmt::format("{}: {}", program, describe_errno(error)),
                error == ENOENT ? status::kNotFound : status::kCannotRun);
  }
  ended_ = Fd{static_cast<int>(checked(::syscall(SYS_pidfd_open, pid_, 0), "pidfd_open"))};
}

Child::~Child() {
  if (status_) return;
  signal(last_signal_);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

void Child::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

std::optional<int> Child::wait_until(Instant deadline) {
  while (!status_) {
    pollfd event{.fd = ended_.get(), .events = POLLIN};
    const timespec left = to_timespec(std::max(deadline - Clock::now(), Duration{}));
    const int ready = ::ppoll(&event, 1, &left, nullptr);
    if (ready == 0) return std::nullopt;
    if (ready > 0 || errno != EINTR) wait();
  }
  return status_;
}

int Child::wait() {
  if (!status_) {
    int status = 0;
    checked(TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0)), "waitpid");
    status_ = status;
  }
  return *status_;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? status::kSignalBase + WTERMSIG(wait_status)
                                  : WEXITSTATUS(wait_status);
}

Captured capture(Launch launch, const std::function<int(Child&)>& wait) {
  const Fd nothing = open_file("/dev/null", O_RDONLY);
  const Fd out = memory_file(), err = memory_file();
  launch.descriptors.insert(
      {{STDIN_FILENO, nothing.get()}, {STDOUT_FILENO, out.get()}, {STDERR_FILENO, err.get()}});
  Child child{launch};
  const int status = shell_status(wait(child));
  const auto text = [](const Fd& file) {
    return std::string{text_of(read_file(path_to_descriptor(file.get())))};
  };
  return {status, text(out), text(err)};
}

}  // namespace twinvm
