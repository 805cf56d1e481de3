#include "engine/replica/poison.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <mutex>

#include "backends/cpu/alarm.h"
#include "base/error.h"

namespace twinvm {
namespace {

// A signal handler has no other way to them.
std::array<std::atomic<PoisonWatch*>, 64> poison_watches;

[[noreturn]] void die_of_poison() {
  constexpr std::string_view kMessage =
      "twinvm: the host has lost a page of memory that the monitor needs and has no copy of\n";
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
  ::_exit(status::kUnrecovered);
}

}  // namespace

PoisonWatch::PoisonWatch(cpu::Vm& vm, ByteSpan ram) : vm_(vm), ram_(ram) {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    checked(::sigaction(SIGBUS, &action, nullptr), "sigaction");
  });
  // Otherwise nothing is heard of a lost page until it is touched.
  ::prctl(PR_MCE_KILL, PR_MCE_KILL_SET, PR_MCE_KILL_EARLY, 0, 0);
  for (auto& place : poison_watches) {
    if (PoisonWatch* none = nullptr; place.compare_exchange_strong(none, this)) break;
  }
}

PoisonWatch::~PoisonWatch() {
  for (auto& place : poison_watches) {
    if (place == this) place = nullptr;
  }
}

void PoisonWatch::on_signal(int number, siginfo_t* info, void* /*context*/) {
  const bool required = info->si_code == BUS_MCEERR_AR;
  if (!required && info->si_code != BUS_MCEERR_AO) {
    static_cast<void>(::signal(number, SIG_DFL));
    static_cast<void>(::raise(number));
    return;
  }
  for (PoisonWatch* watch : poison_watches) {
    if (watch == nullptr) continue;
    const std::size_t offset = static_cast<std::uint8_t*>(info->si_addr) - watch->ram_.data();
    if (offset >= watch->ram_.size()) continue;
    // A processor can wait for the page. The monitor's own code would fault again at once.
    const bool can_go_on = !required || cpu::Alarm::leave_guest() || watch->mirrored_;
    const auto error = required ? MemoryError::action_required : MemoryError::action_optional;
    if (can_go_on && watch->note(offset / kPageSize, error)) return;
  }
  if (required) die_of_poison();
}

bool PoisonWatch::note(PageNumber page, MemoryError error) {
  for (Slot& slot : slots_) {
    auto expected = Slot::State::free;
    if (!slot.state.compare_exchange_strong(expected, Slot::State::filling)) continue;
    if (mirrored_ && error != MemoryError::corrected) vm_.wipe(page);
    slot.poison = {page, error, ::pthread_self()};
    ++count_;
    slot.state = Slot::State::full;
    return true;
  }
  return false;
}

std::vector<Poison> PoisonWatch::take() {
  std::vector<Poison> taken;
  if (!pending()) return taken;
  for (Slot& slot : slots_) {
    if (slot.state != Slot::State::full) continue;
    taken.push_back(slot.poison);
    slot.state = Slot::State::free;
    --count_;
  }
  return taken;
}

}  // namespace twinvm
