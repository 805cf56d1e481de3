#include "tools/experiment/strike.h"

#include <algorithm>

#include "engine/replica/virtual_memory.h"
#include "tools/inject/flip.h"

namespace twinvm::experiment {

void Strike::aim(const Draw& draw, const Image& image, Result& result) {
  draw_ = draw;
  image_ = &image;
  result_ = &result;
  landed_at_ = Clock::now();
  due_ = !draw.stratum->is_device();
}

Instant Strike::next_strike(Role role) { return due_ && role == draw_.role ? Instant{} : kNever; }

void Strike::strike(Role /*role*/, Replica& replica, unsigned cpu) {
  due_ = false;
  victim_ = &replica;
  cpu_ = cpu;
  const bool stuck = draw_.pattern.kind == Pattern::Kind::stuck;
  inject::Fault fault{.stuck_at = stuck ? std::optional{draw_.pattern.value} : std::nullopt};
  result_->place = draw_.reg ? inject::name_of(*draw_.reg) : "memory";
  if (!draw_.reg) describe_memory(replica);
  for (const unsigned bit : draw_.bits) {
    if (draw_.reg) {
      fault.place = *draw_.reg;
      fault.bit = bit;
    } else if (const auto byte = find_byte(replica, draw_.byte + bit / 8)) {
      fault.place =
          inject::Memory{.space = inject::Memory::Space::physical_address, .offset = byte->value};
      fault.bit = bit % 8;
      pages_.push_back(page_of(*byte));
    } else {
      continue;
    }
    faults_.push_back(fault);
  }
  apply(replica, cpu);
  // A shadow page table would hide a flip in the guest's own.
  if (!pages_.empty()) replica.platform().pages_replaced(pages_);
  landed_at_ = Clock::now();
}

void Strike::after_exit(Role role, Replica& replica) {
  if (role == draw_.role && draw_.pattern.kind == Pattern::Kind::stuck) apply(replica, cpu_);
}

void Strike::apply(Replica& replica, unsigned cpu) {
  for (const inject::Fault& fault : faults_)
    inject::flip(fault, {*sampler_.golden.guest, replica, cpu, {}});
}

/// For the targets that are named by where they are mapped.
std::optional<VirtualAddress> Strike::address_of_byte(Replica& replica, std::uint64_t byte) const {
  const auto extents =
      sampler_.extents(*draw_.stratum, sampler_.golden.snapshots.points[draw_.point]);
  if (draw_.stratum->kind != Stratum::Kind::region) {
    for (const SymbolMap::Extent& extent : extents) {
      if (byte < extent.size) return extent.start + byte;
      byte -= extent.size;
    }
    return std::nullopt;
  }
  std::optional<VirtualAddress> found;
  std::uint64_t index = 0;
  for_each_used_page(
      replica, [this](PageNumber page) { return image_->page(page).sum; },
      [&](VirtualAddress address, PageNumber /*page*/) {
        const auto holds = [&](auto extent) { return address - extent.start < extent.size; };
        if (std::ranges::any_of(extents, holds) && index++ == byte / kPageSize) {
          found = address + byte % kPageSize;
        }
      });
  return found;
}

std::optional<PhysicalAddress> Strike::find_byte(Replica& replica, std::uint64_t byte) const {
  if (draw_.stratum->kind != Stratum::Kind::memory) {
    const auto address = address_of_byte(replica, byte);
    const VirtualMemory memory{replica.memory(), replica.hardware().vcpu(cpu_).special()};
    return address ? memory.translate(*address) : std::nullopt;
  }
  std::uint64_t index = 0;
  for (PageNumber page = 0; page < image_->page_count(); ++page) {
    if (image_->page(page).sum != 0 && index++ == byte / kPageSize)
      return address_of(page) + byte % kPageSize;
  }
  return std::nullopt;
}

void Strike::describe_memory(Replica& replica) {
  const std::vector<Area>& areas = sampler_.golden.snapshots.points[draw_.point].areas;
  const std::optional<PhysicalAddress> physical = result_->physical =
      find_byte(replica, draw_.byte);
  std::optional<VirtualAddress>& address = result_->address;
  if (draw_.stratum->kind != Stratum::Kind::memory) {
    address = address_of_byte(replica, draw_.byte);
  } else if (physical) {
    // Of a page's addresses, one that has a name is the most telling.
    for_each_used_page(
        replica, [&](PageNumber page) { return page == page_of(*physical) ? 1 : 0; },
        [&](VirtualAddress start, PageNumber /*page*/) {
          if (!address || area_of(areas, *address) == areas.size())
            address = start + physical->page_offset();
        });
  }
  if (address) result_->data = sampler_.golden.symbols.label(areas, *address);
  if (!physical) result_->detail = "that address had no memory behind it yet";
}

bool Strike::lingers(const Image& image) const {
  return std::ranges::any_of(pages_, [&](PageNumber page) {
    return page_checksum(victim_->memory().page(page)) != image.page(page).sum;
  });
}

void Strike::own_up() {
  for (const PageNumber page : pages_) victim_->memory().edit(address_of(page), kPageSize);
}

void Strike::stop() {
  own_up();
  due_ = false;
  faults_.clear();
  pages_.clear();
}

}  // namespace twinvm::experiment
