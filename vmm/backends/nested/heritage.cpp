#include "backends/nested/heritage.h"

#include <grp.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/child.h"
#include "base/error.h"

namespace twinvm::nested {

Heritage current_heritage() {
  Heritage heritage{.environment = current_environment(),
                    .directory = std::filesystem::current_path(),
                    .user = ::geteuid(),
                    .group = ::getegid(),
                    .umask = ::umask(0)};
  ::umask(heritage.umask);

  heritage.groups.resize(checked(::getgroups(0, nullptr), "getgroups"));
  checked(::getgroups(heritage.groups.size(), heritage.groups.data()), "getgroups");

  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
      heritage.ignored_signals.push_back(number);
    }
  }
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    checked(::getrlimit(resource, &heritage.limits[resource]), "getrlimit");
  }
  return heritage;
}

bool adopt(const Heritage& heritage) {
  ::umask(heritage.umask);
  for (const int number : heritage.ignored_signals) std::signal(number, SIG_IGN);
  // A limit beyond what this kernel allows stays as it is.
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    ::setrlimit(resource, &heritage.limits[resource]);
  }
  return ::setgroups(heritage.groups.size(), heritage.groups.data()) == 0 &&
         ::setgid(heritage.group) == 0 && ::setuid(heritage.user) == 0;
}

}  // namespace twinvm::nested
