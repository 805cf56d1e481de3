#pragma once

#include "simulation/world.h"
#include "storage/durable/checkpoint.h"
#include "storage/durable/tracker.h"

namespace twinvm::simulation {

/// Durable checkpoints in their real format, on a disk where a crash can tear the last write. With
/// each goes the state of the world, which the journal would bring back.
class CheckpointDisk {
 public:
  explicit CheckpointDisk(Dice& dice) : dice_(dice) {}

  /// For a Visitor.
  void save(const Still& still, const ToyWorld& world);

  /// Returns whether a write was torn.
  bool crash();

  /// Puts the world back to the last whole checkpoint, and returns what loads the replica. That is
  /// empty if there is none.
  std::function<void(Replica&)> resume(ToyWorld& world);

 private:
  struct File {
    Bytes bytes;
    bool full = false;
    std::vector<Traffic> traffic;
  };

  static durable::CheckpointReader open(const File& file);
  static void read(const File& file, const std::function<void(const state::PageView&)>& take);

  Dice& dice_;
  std::vector<File> files_;
  std::optional<durable::Tracker> tracker_;
};

}  // namespace twinvm::simulation
