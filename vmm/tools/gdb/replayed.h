#pragma once

#include "storage/replay/replay.h"
#include "tools/gdb/motion.h"

namespace twinvm::gdb {

/// An instruction at which a replay stops by itself, from whichever side it comes.
struct Landmark {
  std::uint64_t position = 0;  ///< Of the record in whose stretch it runs, and just once.
  VirtualAddress address;
  std::string message;
};

/// A replay that can stop between any two instructions, and go backward.
///
/// No counter says where it is. But a replay is repeatable, so the way to a point names it: the
/// record whose stretch it lies in, and each address at which the guest was caught since that
/// began.
class Replayed final : public Motion {
 public:
  /// The replay has not begun, and runs on `trapper`.
  Replayed(Trapper& trapper, replay::Replay& replay, std::optional<Landmark> landmark = {});

  Stop resume(const Order& order) override;
  bool replayed() const override { return true; }
  std::optional<Outcome> outcome() override;

  /// Runs on until the player can go on by itself.
  void let_go();

 private:
  struct Catch {
    VirtualAddress address;
    process::Range written;  ///< Empty if it was by a trap.
  };
  struct Moment {
    std::uint64_t position = 0;
    std::vector<Catch> path;
  };

  struct Interrupted {};

  // ---- replayed.cpp
  bool advance(const Addresses& stops, bool step) override;
  bool about_to_run() override {
    const Record* next = recording_.at(replay_.position());
    return next != nullptr && next->runs_guest() && replica_.turn();
  }
  std::optional<Stop> landmark() const override;
  Addresses with_landmark(Addresses stops) const;
  bool moving(const std::function<void()>& move);
  void approach(const Target& target, Addresses stops, bool step);
  bool arrive_at(const Target& target);
  void run_until_caught(const Addresses& stops, bool step);

  // ---- reverse.cpp
  Stop run_backward(const Order& order);
  Stop step_backward(const Order& order);
  std::optional<Stop> go_to_last(const Addresses& stops, const Ranges& watches, Moment goal,
                                 const Order& order);
  void rewind_towards(const Moment& goal);
  void travel(const Moment& goal, Addresses stops, Ranges watches,
              const std::function<void(bool)>& visit);
  void go_to(const Moment& goal);
  Addresses find_previous(const Moment& goal, const Order& order);
  std::optional<Addresses> explore(std::optional<VirtualAddress> end, std::size_t most_moves,
                                   const Order& order);
  void close_in(std::optional<VirtualAddress> end);

  replay::Recording& recording_;
  Player& player_;
  replay::Replay& replay_;
  const std::optional<Landmark> landmark_;
  Moment now_;
};

/// Finds a part of a file among what the recorded guest read.
Bytes find_file_contents(replay::Recording& recording, Handle file, std::uint64_t offset,
                         std::size_t size);

}  // namespace twinvm::gdb
