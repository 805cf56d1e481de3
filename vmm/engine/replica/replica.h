#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/replica/platform.h"

namespace twinvm {

/// Whose turn it is, when a replica runs its processors one at a time.
struct Turn {
  std::optional<unsigned> cpu;  ///< Empty while all are idle.
  unsigned rotation = 0;        ///< Who was last given a turn for fairness' sake.
  std::vector<bool> noticed;    ///< Whose pending work has already earned it a turn.

  void serialize(auto& archive) { archive(cpu, rotation, noticed); }
};

/// All of a replica but its RAM.
struct ReplicaState {
  std::vector<cpu::CpuState> cpus;
  Bytes platform;
  Turn turn;

  Checksum checksum() const;
  void serialize(auto& archive) { archive(cpus, platform, turn); }
};

/// Names the first thing that differs, or returns "" if nothing does.
std::string difference(const ReplicaState& a, const ReplicaState& b);

/// Everything deterministic about one copy of the guest.
class Replica : private World {
 public:
  Replica(const cpu::System& system, Guest& guest);

  /// Says who answers the platform's requests from now on.
  void connect(World& world) { world_ = &world; }

  Hardware& hardware() { return hardware_; }
  GuestMemory& memory() { return hardware_.memory; }
  Platform& platform() { return *platform_; }

  // ---- Running the processors in turn. The turn changes only in these three calls, so two
  // replicas that make them at the same points stay alike.

  /// An exit that is `inserted` leaves the turn as it is.
  void handle(const cpu::Exit& exit, bool inserted = false);
  void attend();
  void schedule();

  std::optional<unsigned> turn() const { return turn_.cpu; }
  cpu::Vcpu& vcpu() { return hardware_.vcpu(turn_.cpu.value()); }

  /// The same, or the first if all are idle.
  const cpu::Vcpu& last_vcpu() const { return hardware_.vcpu(turn_.cpu.value_or(0)); }

  /// The process whose turn it is.
  std::optional<Occupant> occupant() const { return platform_->occupant(turn_.cpu.value_or(0)); }

  /// Whether another processor is waiting for its turn.
  bool contended() const;

  // ---- A page-directory entry that a probe has borrowed

  void note_borrowed(PhysicalAddress entry) { borrowed_ = entry; }
  /// Makes the processors forget where it led. That cannot be done within an exit, so `handle` and
  /// `restore` end with it.
  void forget_borrowed();

  // ---- State

  /// Whether every processor is between two instructions, as `save` requires.
  bool settle();
  ReplicaState save();

  /// Stops unfinished instructions from writing memory later. Call it before restoring RAM.
  void abandon();
  void restore(const ReplicaState& state);

 private:
  Reply call(Request request) override { return world_->call(std::move(request)); }
  void give_turn(unsigned preferred);

  Hardware hardware_;
  World* world_ = nullptr;
  std::unique_ptr<Platform> platform_;
  Turn turn_;
  std::optional<PhysicalAddress> borrowed_;
};

}  // namespace twinvm
