// The code in an AddressSpace: where that of files comes from, and the traps that go into it.

#include "platforms/process/memory/address_space.h"
#include "platforms/process/memory/mapped_bytes.h"
#include "platforms/process/rewriting/file_code.h"
#include "platforms/process/rewriting/proof.h"

namespace twinvm::process {

void AddressSpace::load_code(const Region& piece) {
  code_.load(piece.code, reader_of(world_, piece.file, file(piece.file).path), piece.offset,
             piece.offset_of(piece.range.end));
  const std::uint64_t size = round_up(code_.size(piece.code), kPageSize);
  for (VirtualAddress page = part_showing(piece, size, UINT64_MAX).range.start;
       page < piece.range.end; page += kPageSize) {
    past_end_.insert(page);
  }
  if (!piece.shows_code()) copy_code(piece);
}

/// Puts into its own frame what is not there yet.
void AddressSpace::copy_code(const Region& piece) {
  const Range present = part_showing(piece, 0, round_up(code_.size(piece.code), kPageSize)).range;
  if (present.empty()) return;
  take_back(present);
  ram_.populate(tables_.frame_of(present.start), present.size());
  for (VirtualAddress page = present.start; page < present.end; page += kPageSize) {
    if (copied_.erase(page) != 0) continue;
    copy_bytes(ram_.view(code_.place(piece.code, piece.offset_of(page)), kPageSize),
               ram_.edit(tables_.frame_of(page), kPageSize));
  }
}

void AddressSpace::rewrite_file_code(const Region& piece, bool about_to_run) {
  if (piece.anonymous() || piece.cached || !piece.allows(PROT_EXEC) ||
      (piece.shared && piece.may_write)) {
    return;
  }
  const Reader read = reader_of(world_, piece.file, file(piece.file).path);
  const std::vector<Rewrite> rewrites =
      piece.code != CodeId::none
          ? code_.rewrites(piece.code, read, piece.offset, piece.offset_of(piece.range.end))
          : find_file_rewrites(read, piece.offset, view(piece.range), code_watch_.scope());
  for (const Rewrite& rewrite : rewrites) {
    // An instruction may reach beyond the piece, and the program may have changed its copy.
    const Range whole =
        Range::of(piece.range.start + (rewrite.position - piece.offset), rewrite.original.size());
    const Range inside = whole & piece.range;
    if (inside.empty()) continue;
    if (!about_to_run && !code_watch_.scope().first_format) {
      code_watch_.waiting().insert({inside.start.page_start(), (inside.end - 1).page_start()});
      continue;
    }
    const auto part = [&](ByteView bytes) {
      return bytes.subspan(inside.start - whole.start, inside.size());
    };
    if (!std::ranges::equal(view(inside), part(rewrite.original))) continue;
    if (piece.shows_code()) fetch(inside.start, true);
    copy_bytes(part(rewrite.trap), edit(inside));
  }
}

/// `code` is about to run, and it lies in the page of `fetched` or reaches into it.
void AddressSpace::rewrite_generated_code(VirtualAddress code, VirtualAddress fetched) {
  const VirtualAddress start = std::min(code, fetched).page_start();
  if (fetched - start >= 2 * kPageSize) return;
  const VirtualAddress end = page_around(fetched).end + x86::kLongestInstruction;
  Bytes bytes(accessible(start, end - start, PROT_EXEC));
  if (!read(start, bytes)) return;
  for (const Rewrite& rewrite : prove({start, bytes}, code, {}, code_watch_.scope()).rewrites) {
    code_watch_.renew_guards();
    plant_trap(VirtualAddress{rewrite.position}, rewrite.trap);
  }
}

void AddressSpace::plant_trap(VirtualAddress address, ByteView trap) {
  while (!trap.empty()) {
    const ByteView part = trap.first(std::min(trap.size(), kPageSize - address.page_offset()));
    if (!regions_.find(address)->cached) fetch(address, true);
    const PhysicalAddress place = place_of(address).value();
    cache_.note_trap(place, part);
    copy_bytes(part, ram_.edit(place, part.size()));
    address += part.size();
    trap = trap.subspan(part.size());
  }
}

}  // namespace twinvm::process
