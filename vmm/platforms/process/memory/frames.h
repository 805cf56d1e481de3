#pragma once

#include <map>
#include <set>
#include <vector>

#include "base/format/version.h"
#include "engine/replica/memory.h"
#include "platforms/process/memory/range.h"

namespace twinvm::process {

/// Thrown when the guest has used all its RAM. The platform then ends it, as Linux would.
struct OutOfMemory {};

/// Hands out guest RAM: a frame for each chunk, blocks for the page cache, and pages for page
/// tables. All of it is zero when taken and must be zero when given back. Banks are added as they
/// are needed.
class Frames {
 public:
  static constexpr std::uint64_t kBlockSize = 64 * kKiB;

  Frames(GuestMemory& ram, std::uint64_t limit) : ram_(ram), limit_(limit) {}

  std::uint64_t limit() const { return limit_; }
  std::uint64_t peak() const { return used_; }

  /// Whether a frame and its page tables might not be there to take.
  bool running_out() const { return free_frames_.size() + (limit_ - used_) / kChunkSize < 2; }

  PhysicalAddress take_frame();
  PhysicalAddress take_table();
  void give_frame(PhysicalAddress frame) { free_frames_.push_back(frame); }
  void give_table(PhysicalAddress table) { free_tables_.push_back(table); }

  PhysicalAddress take_block();
  /// It zeroes them itself.
  void give_blocks(std::vector<PhysicalAddress> blocks);
  void drop_translations(std::vector<PhysicalAddress> blocks);
  std::size_t free_blocks() const { return free_blocks_.size(); }

  bool holds_blocks(PhysicalAddress address) const;
  bool holds_table(PageNumber page) const;

  /// Makes RAM of everything that has been handed out.
  void add_banks();

  void serialize(auto& archive) {
    archive(used_, free_frames_, free_tables_, table_frames_, next_table_);
    since(2, archive, free_blocks_, blocks_taken_);
  }

 private:
  void give_block(PhysicalAddress block);

  GuestMemory& ram_;
  std::uint64_t limit_;

  std::uint64_t used_ = 0;
  std::vector<PhysicalAddress> free_frames_;
  std::vector<PhysicalAddress> free_tables_;
  std::set<PhysicalAddress> table_frames_;
  PhysicalAddress next_table_;
  std::set<PhysicalAddress> free_blocks_;
  std::map<PhysicalAddress, unsigned> blocks_taken_;  ///< Of each frame that is cut into blocks.
};

/// Where a file's blocks are, by their numbers.
using BlockMap = std::map<std::uint64_t, PhysicalAddress>;

/// Those that hold any byte from `offset` to `end`.
std::vector<PhysicalAddress> blocks_between(const BlockMap& blocks, std::uint64_t offset,
                                            std::uint64_t end);

}  // namespace twinvm::process
