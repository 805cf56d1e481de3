#include "base/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>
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

/// From a file that says "0-7,12". Empty if there is none.
cpu_set_t read_core_list(const std::filesystem::path& path) {
  cpu_set_t cores{};
  std::ifstream list{path};
  for (unsigned first = 0; list >> first; list.ignore()) {
    unsigned last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (unsigned core = first; core <= last && core < CPU_SETSIZE; ++core) CPU_SET(core, &cores);
  }
  return cores;
}

cpu_set_t cores_of(pid_t thread) {
  cpu_set_t allowed;
  checked(::sched_getaffinity(thread, sizeof allowed, &allowed), "sched_getaffinity");
  return allowed;
}

}  // namespace

std::vector<unsigned> usable_cores() {
  const cpu_set_t allowed = cores_of(::getpid());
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

void keep_to_one_kind_of_core(const std::filesystem::path& devices) {
  const cpu_set_t allowed = cores_of(::getpid());
  cpu_set_t best{};
  for (const char* kind : {"cpu_core", "cpu_atom", "cpu_lowpower"}) {
    cpu_set_t cores = read_core_list(devices / kind / "cpus");
    CPU_AND(&cores, &cores, &allowed);
    if (CPU_COUNT(&best) < 2 && CPU_COUNT(&cores) > CPU_COUNT(&best)) best = cores;
  }
  if (CPU_COUNT(&best) != 0)
    checked(::sched_setaffinity(::getpid(), sizeof best, &best), "sched_setaffinity");
}

void give_up_core(unsigned core) {
  cpu_set_t allowed = cores_of(::getpid());
  CPU_CLR(core, &allowed);
  checked(::sched_setaffinity(::getpid(), sizeof allowed, &allowed), "sched_setaffinity");
}

bool bind_to_core(pid_t thread, unsigned core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  return ::sched_setaffinity(thread, sizeof only, &only) == 0;
}

Seat::Seat() : thread_(::gettid()) {}

Seat& Seat::of_this_thread() {
  thread_local const std::unique_ptr<Seat> seat{new Seat};
  return *seat;
}

void Seat::assign(std::optional<unsigned> core) {
  const std::scoped_lock lock{mutex_};
  const cpu_set_t any = cores_of(::getpid());
  if (core ? !bind_to_core(thread_, *core) : ::sched_setaffinity(thread_, sizeof any, &any) < 0) {
    fail_errno("cannot bind a thread to its core");
  }
  assigned_ = core.has_value();
  before_staying_.reset();
}

unsigned Seat::stay() {
  const std::scoped_lock lock{mutex_};
  const unsigned core = ::sched_getcpu();
  if (!assigned_ && !before_staying_) {
    before_staying_ = cores_of(thread_);
    bind_to_core(thread_, core);
  }
  return core;
}

void Seat::roam() {
  const std::scoped_lock lock{mutex_};
  if (const auto cores = std::exchange(before_staying_, std::nullopt)) {
    ::sched_setaffinity(thread_, sizeof *cores, &*cores);
  }
}

}  // namespace twinvm
