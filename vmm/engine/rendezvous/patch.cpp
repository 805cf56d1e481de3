#include "engine/rendezvous/patch.h"

#include <cassert>

#include "backends/x86/emitter.h"
#include "backends/x86/paging.h"

namespace twinvm {

using ProbePage = GuestMemory::ProbePage;

Patch::Patch(GuestMemory& memory, PhysicalAddress address, ByteView bytes)
    : place_(memory.page(page_of(address)).subspan(address.page_offset(), bytes.size())),
      bytes_(copy_of(bytes)),
      original_(copy_of(place_)) {
  assert(fits(address.page_offset(), bytes.size(), kPageSize));
  copy_bytes(bytes_, place_);
}

Patch::~Patch() {
  if (in_place()) copy_bytes(original_, place_);
}

Bytes jump_from(const Site& site, VirtualAddress to) {
  x86::Emitter out{site.address};
  out.jmp(to);
  return out.code();
}

ProbeSpace::ProbeSpace(Replica& replica, const ProbeWindow& window, bool user, Use use)
    : replica_(replica), window_(window), user_(user), use_(use) {}

VirtualAddress ProbeSpace::address(ProbePage page) const {
  return window_.base + static_cast<std::size_t>(page) * kPageSize;
}

VirtualAddress ProbeSpace::trap(unsigned number) const {
  return address(ProbePage::trap) + number * sizeof(std::uint64_t);
}

std::optional<unsigned> ProbeSpace::trap_of(const cpu::Exit& exit) const {
  const auto* access = std::get_if<cpu::MemoryAccess>(&exit);
  if (access == nullptr || !access->write ||
      access->address.page_start() != replica_.memory().probe_address(ProbePage::trap)) {
    return std::nullopt;
  }
  return access->address.page_offset() / sizeof(std::uint64_t);
}

void ProbeSpace::load(ByteView code) const {
  assert(code.size() <= kPageSize);
  copy_bytes(code, replica_.memory().probe_page(ProbePage::code));
}

PhysicalAddress ProbeSpace::table() const {
  return replica_.memory().probe_address(use_ == Use::finding ? ProbePage::table
                                                              : ProbePage::twin_table);
}

bool ProbeSpace::is_mapped() const {
  using x86::paging::Entry;
  const ByteView entry = replica_.memory().view(window_.borrowed_entry.value(), sizeof(Entry));
  return PhysicalAddress{twinvm::load<Entry>(entry)}.page_start() == table();
}

void ProbeSpace::map() {
  using namespace x86::paging;
  if (!window_.borrowed_entry || entry_) return;
  // A kernel may neither run nor touch what is mapped for user code.
  const Entry entry = table().value | kPresent | kWritable | kAccessed | (user_ ? kUser : 0);
  replica_.note_borrowed(*window_.borrowed_entry);
  entry_.emplace(replica_.memory(), *window_.borrowed_entry, bytes_of(entry));
}

}  // namespace twinvm
