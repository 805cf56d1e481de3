// Copy on write. A child borrows its parent's frames, in blocks of 64 KiB. A borrower that writes
// takes a copy. A lender that writes first gives a copy to one borrower, who then lends it to the
// others. So nobody's frame ever moves, and a parent's memory stays in one piece.

#include "platforms/process/memory/spaces.h"

namespace twinvm::process {
namespace {

constexpr std::uint64_t kLoanSize = Frames::kBlockSize;
constexpr std::uint32_t kAllBlocks = UINT32_MAX;
static_assert(kChunkSize / kLoanSize == std::popcount(kAllBlocks));

/// Those that a range in one chunk reaches into.
std::uint32_t blocks_touched(Range range) {
  if (range.empty()) return 0;
  const std::uint64_t first = range.start.value % kChunkSize / kLoanSize;
  const std::uint64_t last = (range.end.value - 1) % kChunkSize / kLoanSize;
  return (2ULL << last) - (1ULL << first);
}

std::uint32_t blocks_covered(Range range) {
  return blocks_touched({VirtualAddress{round_up(range.start.value, kLoanSize)},
                         VirtualAddress{round_down(range.end.value, kLoanSize)}});
}

/// Visits each run of them.
void for_each_range(VirtualAddress chunk, std::uint64_t blocks, auto&& visit) {
  while (blocks != 0) {
    const int first = std::countr_zero(blocks);
    const int count = std::countr_one(blocks >> first);
    visit(Range::of(chunk + first * kLoanSize, count * kLoanSize));
    blocks &= ~0ULL << (first + count);
  }
}

void remove_blocks(std::map<SpaceId, std::uint32_t>& loans, SpaceId other, std::uint32_t blocks) {
  if ((loans.at(other) &= ~blocks) == 0) loans.erase(other);
}

}  // namespace

bool AddressSpace::on_loan(VirtualAddress address) const {
  const auto found = loans_.find(chunk_around(address).start);
  return found != loans_.end() &&
         (found->second.guarded & blocks_touched(page_around(address))) != 0;
}

/// Where the bytes are that would be in its own frame if there were no loans.
PhysicalAddress AddressSpace::contents_of(VirtualAddress address) const {
  if (const auto found = loans_.find(chunk_around(address).start); found != loans_.end()) {
    for (const auto& [lender, blocks] : found->second.from) {
      if ((blocks & blocks_touched(page_around(address))) == 0) continue;
      return spaces_.at(lender).tables_.frame_of(address);
    }
  }
  return tables_.frame_of(address);
}

/// The caller applies the rights in both.
void AddressSpace::lend(AddressSpace& borrower, VirtualAddress chunk, Blocks blocks) {
  if (blocks == 0) return;
  Loans& lent = loans_[chunk];
  Loans& borrowed = borrower.loans_[chunk];
  lent.to[borrower.id_] |= blocks;
  borrowed.from[id_] |= blocks;
  lent.guarded |= blocks;
  borrowed.guarded |= blocks;
}

/// Of these blocks, `copied` are worth keeping. The caller applies the rights.
void AddressSpace::stop_borrowing(VirtualAddress chunk, Blocks blocks, Blocks copied) {
  Loans& loans = loans_.at(chunk);
  for (const auto& [id, borrowed] : std::map{loans.from}) {
    AddressSpace& lender = spaces_.at(id);
    for_each_range(chunk, borrowed & blocks & copied, [&](Range range) {
      const PhysicalAddress from = lender.tables_.frame_of(range.start);
      const PhysicalAddress to = tables_.frame_of(range.start);
      // Untouched pages too, as they would be copied if a fault had touched them.
      if (spaces_.on_copy) {
        spaces_.on_copy(lender.id_, range, from, PROT_READ);
        spaces_.on_copy(id_, range, to, PROT_WRITE);
      }
      ram_.copy_to_zeros(from, to, range.size());
    });
    remove_blocks(loans.from, id, blocks);
    remove_blocks(lender.loans_.at(chunk).to, id_, blocks);
  }
}

/// Afterwards no other space shows these blocks of its frame.
void AddressSpace::stop_lending(VirtualAddress chunk, Blocks blocks) {
  std::map<SpaceId, Blocks>& lent = loans_.at(chunk).to;
  for (;;) {
    std::vector<std::pair<SpaceId, Blocks>> borrowers;
    for (const auto& [id, borrowed] : lent) {
      if ((borrowed & blocks) != 0) borrowers.emplace_back(id, borrowed & blocks);
    }
    if (borrowers.empty()) return;
    // Children end from the oldest on or from the newest, and each heir that ends passes all on.
    const auto [heir_id, passed] = borrowers[borrowers.size() / 2];
    AddressSpace& heir = spaces_.at(heir_id);
    heir.tables_.give_frame(chunk);
    heir.stop_borrowing(chunk, passed, passed);
    heir.loans_.at(chunk).guarded &= ~passed;
    for (const auto& [id, borrowed] : borrowers) {
      if (id == heir_id) continue;
      spaces_.at(id).stop_borrowing(chunk, borrowed & passed, 0);
      heir.lend(spaces_.at(id), chunk, borrowed & passed);
    }
    for_each_range(chunk, passed, [&](Range range) {
      for (const auto& [id, borrowed] : borrowers) spaces_.at(id).apply_rights(range);
      ram_.drop_translations(tables_.frame_of(range.start), range.size());
    });
  }
}

/// Makes a part of one bound chunk its own alone. Unless it is to `keep_contents`, it is hidden and
/// about to be zeroed.
void AddressSpace::take_back(Range bound, bool keep_contents) {
  const VirtualAddress chunk = chunk_around(bound.start).start;
  if (!tables_.has_frame(chunk)) spaces_.make_room();
  tables_.give_frame(chunk);
  const auto found = loans_.find(chunk);
  if (found == loans_.end() || (found->second.guarded & blocks_touched(bound)) == 0) return;

  Loans& loans = found->second;
  const Blocks wanted = blocks_touched(bound);
  const std::map<SpaceId, Blocks> lenders = loans.from;
  stop_lending(chunk, wanted);
  stop_borrowing(chunk, wanted, keep_contents ? kAllBlocks : ~blocks_covered(bound));

  // What borrowers have left since is freed along with it, which saves a fault for each block.
  Blocks still = 0;
  for (const auto* side : {&loans.from, &loans.to}) {
    for (const auto& [id, blocks] : *side) still |= blocks;
  }
  const Blocks freed = std::exchange(loans.guarded, still) & ~still;
  if (still == 0) loans_.erase(found);
  for_each_range(chunk, freed, [&](Range range) {
    if (keep_contents) return apply_rights(range);
    apply_rights(Range{range.start, std::min(range.end, bound.start)});
    apply_rights(Range{std::max(range.start, bound.end), range.end});
  });
  for (const auto& [id, blocks] : lenders) {
    for_each_range(chunk, blocks & wanted, [&, lender = id](Range range) {
      ram_.drop_translations(spaces_.at(lender).tables_.frame_of(range.start), range.size());
    });
  }
}

void AddressSpace::end_loans() {
  for (const auto& [chunk, loans] : loans_) {
    stop_lending(chunk, kAllBlocks);
    stop_borrowing(chunk, kAllBlocks, 0);
  }
  loans_.clear();
}

void AddressSpace::inherit(AddressSpace& parent) {
  using enum Region::Inheritance;
  const std::vector<Region> all_regions = parent.regions_.all();
  for (const Region& region : all_regions) {
    if (region.window) continue;
    close_windows(region.range);
    regions_.assign(region);
  }
  mapped_files_ = parent.mapped_files_;
  for (const auto& [handle, file] : mapped_files_) spaces_.hold(handle);
  copied_ = parent.copied_;
  past_end_ = parent.past_end_;
  fetched_ = parent.fetched_;
  poisoned_ = parent.poisoned_;
  code_watch_ = parent.code_watch_;
  plantings_ = parent.plantings_;

  for (const Range chunk : tables_.bound_parts(kUserSpace)) {
    if (parent.tables_.is_bound(chunk.start)) continue;
    for (const Region& piece : regions_.within(chunk)) fill(piece);
  }
  for (const Range chunk : parent.tables_.bound_parts(kUserSpace)) borrow(parent, chunk);
  open_windows(kUserSpace);

  for (const Region& region : all_regions) {
    if (region.inheritance == zeros) reset(region.range);
    if (region.inheritance == nothing) unmap(region.range);
  }
}

void AddressSpace::borrow(AddressSpace& parent, Range chunk) {
  // What only shows a file is bound when it is touched, as it was in the parent.
  const std::vector<Region> contents = parent.regions_.within(chunk);
  if (std::ranges::all_of(contents, &Region::shows_stores)) return;
  if (!tables_.is_bound(chunk.start)) tables_.bind_without_frame(chunk);

  Blocks own = kAllBlocks;
  if (const auto found = parent.loans_.find(chunk.start); found != parent.loans_.end()) {
    for (const auto& [lender, blocks] : found->second.from) {
      spaces_.at(lender).lend(*this, chunk.start, blocks);
      own &= ~blocks;
    }
  }
  parent.lend(*this, chunk.start, own);
  for (const Region& piece : contents) {
    if (piece.allows(PROT_WRITE) && !piece.shows_stores()) parent.apply_rights(piece);
    apply_rights(piece);
  }
}

}  // namespace twinvm::process
