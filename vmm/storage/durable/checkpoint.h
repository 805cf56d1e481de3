#pragma once

// One checkpoint as a stream. docs/checkpoints.md has the layout.

#include "base/health/incident.h"
#include "base/health/telemetry.h"
#include "engine/checkpoint/capture.h"
#include "storage/state/origin.h"
#include "storage/state/pages.h"
#include "world/saving/saved.h"

namespace twinvm::durable {

/// How the guest was being run, which is how it is resumed unless the user says otherwise.
struct Settings {
  bool reliable = true;
  Duration interval{};
  Duration save_every{};
  std::optional<std::uint64_t> memory;  ///< Only to size the nested host.
  bool allow_switch = false;
  std::string network;
  std::vector<std::string> forwards;

  void serialize(auto& archive) {
    archive(reliable, interval, save_every, memory, allow_switch, network, forwards);
  }
};

/// The errors that a guest has met.
struct Counts {
  Statistics statistics;
  std::map<ras::Part, std::array<std::uint64_t, 3>> parts;

  void serialize(auto& archive) { archive(statistics, parts); }
};

struct Header {
  std::uint64_t run = 0;  ///< Random, and the same in all checkpoints of one guest.
  std::uint64_t number = 0;
  std::uint64_t parent = 0;   ///< What it is a difference from. Zero if it is full.
  std::uint64_t journal = 0;  ///< Its position there.
  Checksum digest = 0;        ///< Of all RAM, as a PageSums takes it.
  bool last = false;          ///< The guest did not run on.
  Settings settings;
  Counts counts;

  void serialize(auto& archive) {
    archive(run, number, parent, journal, digest, last, settings);
    since(2, archive, counts);
  }
};

/// All of a checkpoint but the pages of RAM, which follow it in the stream.
struct Checkpoint {
  Header header;
  std::shared_ptr<const state::Origin> origin;  ///< Only in a full one.
  ReplicaState replica;
  world::SavedWorld world;
};

/// A page of zeros removes that page from what the parent has.
void write_checkpoint(state::Sink sink, const Checkpoint& checkpoint,
                      std::span<const StoredPage> attachments,
                      std::span<const state::PageView> pages);

/// Reads the parts of a checkpoint, in the order of these calls.
class CheckpointReader {
 public:
  CheckpointReader(state::Source source, std::string name);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  void read_attachments(world::Attachments::Blocks& blocks);
  void read_pages(const std::function<void(const state::PageView&)>& take);

 private:
  state::Reader reader_;
  Checkpoint checkpoint_;
};

/// Fills a stopped replica from a full checkpoint and then from each that follows from it.
class Loader {
 public:
  /// `last` is the checkpoint that it is to end at.
  Loader(Replica& replica, const Checkpoint& last);

  void put(const state::PageView& page);

  /// Throws an Error unless RAM is what it was when that checkpoint was taken.
  void finish();

 private:
  Replica& replica_;
  const Checkpoint& last_;
  PageSums sums_;
  PhysicalAddress huge_page_;  ///< The one that the last page lay in.
};

}  // namespace twinvm::durable
