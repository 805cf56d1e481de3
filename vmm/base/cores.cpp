#include "base/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "base/error.h"

namespace twinvm {
namespace {

/// The lowest-numbered hardware thread of the same physical core.
unsigned first_sibling(unsigned core) {
  std::ifstream list{
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core)};
  unsigned first = 0;
  return list >> first ? first : core;
}

}  // namespace

std::vector<unsigned> usable_cores() {
  cpu_set_t allowed;
  checked(::sched_getaffinity(::getpid(), sizeof allowed, &allowed), "sched_getaffinity");
  const int current = std::max(::sched_getcpu(), 0);

  std::vector<unsigned> cores;
  std::vector<unsigned> siblings;
  std::set<unsigned> taken;
  for (unsigned step = 0; step < CPU_SETSIZE; ++step) {
    const unsigned core = (current + step) % CPU_SETSIZE;
    if (!CPU_ISSET(core, &allowed)) continue;
    (taken.insert(first_sibling(core)).second ? cores : siblings).push_back(core);
  }
  cores.insert(cores.end(), siblings.begin(), siblings.end());
  return cores;
}

void give_up_core(unsigned core) {
  cpu_set_t allowed;
  checked(::sched_getaffinity(::getpid(), sizeof allowed, &allowed), "sched_getaffinity");
  CPU_CLR(core, &allowed);
  checked(::sched_setaffinity(::getpid(), sizeof allowed, &allowed), "sched_setaffinity");
}

}  // namespace twinvm
