#include "world/process_facts.h"

#include <dirent.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>

#include "base/fd.h"
#include "world/file.h"
#include "world/sockets/interfaces.h"

namespace twinvm::world {
namespace {

void gather_signals(ProcessFacts& facts) {
  sigset_t blocked;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    const std::uint64_t bit = 1ULL << (signal - 1);
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) < 0) continue;
    if (action.sa_handler == SIG_IGN) facts.ignored_signals |= bit;
    if (sigismember(&blocked, signal) == 1) facts.blocked_signals |= bit;
  }
}

void gather_groups(ProcessFacts& facts) {
  std::vector<gid_t> groups(std::max(::getgroups(0, nullptr), 0));
  const int count = ::getgroups(static_cast<int>(groups.size()), groups.data());
  facts.group_count = std::min<std::size_t>(std::max(count, 0), facts.groups.size());
  std::copy_n(groups.begin(), facts.group_count, facts.groups.begin());
}

std::int64_t device_of_terminal() {
  const Fd terminal{::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  unsigned device = 0;
  return ::ioctl(terminal.get(), TIOCGDEV, &device) < 0 ? -ENXIO : std::int64_t{device};
}

bool is_own_process(std::string_view name) {
  pid_t id = 0;
  std::from_chars(name.begin(), name.end(), id);
  siginfo_t ignored{};
  return id == ::getpid() ||
         (id != 0 && ::waitid(P_PID, id, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0);
}

Reply read_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) < 0) return {-errno};
  return {0, copy_of(bytes_of(sets))};
}

/// The request may be a faulty leader's, so nothing that changes a setting gets through.
std::int64_t read_setting(std::int64_t option, std::int64_t first, std::int64_t second) {
  const bool only_reads = option == PR_CAPBSET_READ || option == PR_GET_SECUREBITS ||
                          option == PR_GET_SECCOMP || option == PR_GET_SPECULATION_CTRL ||
                          option == PR_GET_TIMING ||
                          (option == PR_CAP_AMBIENT && first == PR_CAP_AMBIENT_IS_SET);
  return only_reads ? result_of(::prctl(static_cast<int>(option), first, second, 0L, 0L)) : -EINVAL;
}

}  // namespace

ProcessFacts gather_process_facts() {
  constexpr unsigned kOnlyAsk = 0xffff'ffff;
  ProcessFacts facts{.id = ::getpid(),
                     .parent = ::getppid(),
                     .group = ::getpgrp(),
                     .session = ::getsid(0),
                     .user = ::getuid(),
                     .effective_user = ::geteuid(),
                     .user_group = ::getgid(),
                     .effective_group = ::getegid(),
                     .niceness = ::getpriority(PRIO_PROCESS, 0),
                     .personality = static_cast<std::uint16_t>(::personality(kOnlyAsk))};
  gather_signals(facts);
  gather_groups(facts);
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    ::getrlimit(resource, &facts.limits.at(resource));
  }
  ::uname(&facts.system);
  return facts;
}

Reply read_system_load() {
  struct sysinfo load {};
  if (::sysinfo(&load) < 0) return {-errno};
  return {0, copy_of(bytes_of(load))};
}

bool is_own_thread(std::int64_t id) {
  return id > 0 && ::tgkill(::getpid(), static_cast<pid_t>(id), 0) == 0;
}

void hide_own_processes(Bytes& records) {
  for (std::size_t at = 0; at < records.size();) {
    const auto size = load<std::uint16_t>(records, at + offsetof(dirent64, d_reclen));

    const ByteSpan record = ByteSpan{records}.subspan(at, size);
    if (is_own_process(text_of(record.subspan(offsetof(dirent64, d_name))))) {
      records.erase(records.begin() + static_cast<std::ptrdiff_t>(at),
                    records.begin() + static_cast<std::ptrdiff_t>(at + size));
    } else {
      at += size;
    }
  }
}

Reply inquire(const Request& request, const ProcessFacts& facts) {
  const auto& args = request.args;
  const auto id = static_cast<pid_t>(args[1]);
  switch (Inquiry{args[0]}) {
    case Inquiry::new_parent: return {::getppid() == facts.parent ? 0 : ::getppid()};
    case Inquiry::process: return {is_own_thread(args[1]) ? -ESRCH : result_of(::kill(id, 0))};
    case Inquiry::group: return {is_own_thread(args[1]) ? -ESRCH : result_of(::getpgid(id))};
    case Inquiry::session: return {is_own_thread(args[1]) ? -ESRCH : result_of(::getsid(id))};
    case Inquiry::terminal: return {device_of_terminal()};
    case Inquiry::own_address: return {is_own_address(request.data) ? 1 : 0};
    case Inquiry::capabilities: return read_capabilities();
    case Inquiry::setting: return {read_setting(args[1], args[2], args[3])};
  }
  return {-EINVAL};
}

}  // namespace twinvm::world
