#pragma once

#include <sched.h>
#include <sys/types.h>

#include <filesystem>
#include <mutex>
#include <optional>
#include <vector>

namespace twinvm {

/// The host cores that this process may use, best first for a pair of replicas: the one that it is
/// on, which the host chose as free, and then those that share no hardware thread with earlier
/// ones.
std::vector<unsigned> usable_cores();

/// A hybrid processor has performance and efficiency cores, which differ in CPUID and may round
/// approximations differently. This keeps the process to one kind: the faster, unless that would
/// leave a pair too few. Call it before making threads. `devices` is where Linux lists the kinds.
void keep_to_one_kind_of_core(const std::filesystem::path& devices = "/sys/devices");

/// Takes a core out of those. Threads that are running keep the cores that they have.
void give_up_core(unsigned core);

/// Binds a thread, of any process, to one core. False if the host refuses.
bool bind_to_core(pid_t thread, unsigned core);

/// Where one thread may run.
class Seat {
 public:
  static Seat& of_this_thread();

  /// Binds the thread to a core, or lets it use any that the process may. Any thread may call this.
  void assign(std::optional<unsigned> core);

  // A thread that is assigned none can keep to the core that it is on, and let go of it again.

  unsigned stay();
  void roam();

 private:
  Seat();

  pid_t thread_;
  std::mutex mutex_;
  bool assigned_ = false;
  std::optional<cpu_set_t> before_staying_;
};

}  // namespace twinvm
