#include "engine/replica/replica.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/format/serial.h"

namespace twinvm {

Checksum ReplicaState::checksum() const {
  Checksum sum = twinvm::checksum(platform, twinvm::checksum(serialise(turn)));
  for (const cpu::CpuState& cpu : cpus) sum = twinvm::checksum(bytes_of(cpu.checksum()), sum);
  return sum;
}

std::string difference(const ReplicaState& a, const ReplicaState& b) {
  for (std::size_t cpu = 0; cpu < a.cpus.size(); ++cpu) {
    const std::string name = cpu::difference(a.cpus[cpu], b.cpus[cpu]);
    if (!name.empty()) return a.cpus.size() == 1 ? name : fmt::format("{} of CPU {}", name, cpu);
  }
  if (a.platform != b.platform) {
    const auto first = std::ranges::mismatch(a.platform, b.platform).in1;
    return fmt::format("the platform's state (at byte {})", first - a.platform.begin());
  }
  return serialise(a.turn) == serialise(b.turn) ? "" : "whose turn it is";
}

Replica::Replica(const cpu::System& system, Guest& guest)
    : hardware_(system, guest.shape()), platform_(guest.make_platform(hardware_, *this)) {
  turn_.noticed.resize(hardware_.cpu_count());
}

void Replica::handle(const cpu::Exit& exit, bool inserted) {
  const unsigned cpu = turn_.cpu.value();
  platform_->handle(cpu, exit);
  const auto* access = std::get_if<cpu::PortAccess>(&exit);
  const bool pauses = access != nullptr && access->port == x86::kPausePort;
  if (!inserted) pauses ? give_turn(cpu + 1) : schedule();
  forget_borrowed();
}

void Replica::forget_borrowed() {
  if (borrowed_) platform_->pages_replaced(std::array{page_of(*std::exchange(borrowed_, {}))});
}

void Replica::attend() {
  platform_->attend();
  const unsigned count = hardware_.cpu_count();
  for (unsigned tried = 0; tried < count; ++tried) {
    turn_.rotation = (turn_.rotation + 1) % count;
    if (platform_->busy(turn_.rotation) || platform_->has_pending(turn_.rotation)) break;
  }
  give_turn(turn_.rotation);
}

void Replica::schedule() {
  // A processor that has just been sent something goes first: the sender may be spinning for it.
  unsigned preferred = turn_.cpu.value_or(0);
  for (unsigned cpu = 0; cpu < hardware_.cpu_count(); ++cpu) {
    if (cpu == turn_.cpu || turn_.noticed[cpu] || !platform_->has_pending(cpu)) continue;
    preferred = cpu;
    break;
  }
  give_turn(preferred);
}

void Replica::give_turn(unsigned preferred) {
  const unsigned count = hardware_.cpu_count();
  turn_.cpu.reset();
  for (unsigned tried = 0; tried < count && !turn_.cpu && !platform_->outcome(); ++tried) {
    const unsigned cpu = (preferred + tried) % count;
    if (platform_->prepare(cpu)) turn_.cpu = cpu;
    turn_.noticed[cpu] = platform_->has_pending(cpu);
  }
}

bool Replica::contended() const {
  for (unsigned cpu = 0; cpu < hardware_.cpu_count(); ++cpu) {
    if (cpu != turn_.cpu && (platform_->busy(cpu) || platform_->has_pending(cpu))) return true;
  }
  return false;
}

bool Replica::settle() { return std::ranges::all_of(hardware_.cpus(), &cpu::Vcpu::settle); }

ReplicaState Replica::save() {
  ReplicaState state{.platform = platform_->save(), .turn = turn_};
  for (cpu::Vcpu* cpu : hardware_.cpus()) state.cpus.push_back(cpu->save());
  return state;
}

void Replica::abandon() { std::ranges::for_each(hardware_.cpus(), &cpu::Vcpu::abandon); }

void Replica::restore(const ReplicaState& state) {
  platform_->restore(state.platform);
  turn_ = state.turn;
  for (std::size_t cpu = 0; cpu < state.cpus.size(); ++cpu) {
    hardware_.vcpu(cpu).restore(state.cpus[cpu]);
  }
  forget_borrowed();
}

}  // namespace twinvm
