#include "world/acting_as.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace twinvm::world {
namespace {

/// The credentials are the thread's, so this is too.
thread_local std::span<const std::uint32_t> in_force;

std::vector<std::uint32_t> present_credentials() {
  std::vector<std::uint32_t> all{::geteuid(), ::getegid()};
  const int count = std::max(::getgroups(0, nullptr), 0);
  all.resize(2 + count);
  ::getgroups(count, all.data() + 2);
  return all;
}

/// The C library's functions would change every thread.
bool take_on(std::span<const std::uint32_t> credentials) {
  if (credentials.empty() && in_force.empty()) return true;
  static const std::vector<std::uint32_t> kOwn = present_credentials();
  in_force = credentials;
  const std::span wanted = credentials.size() >= 2 ? credentials : kOwn;
  return ::syscall(SYS_setresuid, -1, kOwn[0], -1) == 0 &&
         ::syscall(SYS_setgroups, wanted.size() - 2, wanted.data() + 2) == 0 &&
         ::syscall(SYS_setresgid, -1, wanted[1], -1) == 0 &&
         ::syscall(SYS_setresuid, -1, wanted[0], -1) == 0;
}

}  // namespace

ActingAs::ActingAs(std::span<const std::uint32_t> credentials) : before_(in_force) {
  if (take_on(credentials)) return;
  const int error = errno;
  take_on(before_);
  fail("the host does not let TwinVM act as the guest's user: {}", describe_errno(error));
}

ActingAs::~ActingAs() { take_on(before_); }

}  // namespace twinvm::world
