#include "world/process_facts.h"

#include <sys/personality.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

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

}  // namespace twinvm::world
