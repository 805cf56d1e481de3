#include "tools/experiment/strike.h"

#include <algorithm>

#include "backends/x86/emitter.h"
#include "tools/inject/flip.h"

namespace twinvm::experiment {

void Strike::aim(const Draw& draw, const Image& image, Result& result) {
  draw_ = draw;
  image_ = &image;
  result_ = &result;
  landed_at_ = Clock::now();
  due_ = !draw.stratum->is_device();
  if (!has_defect()) return;
  processor_of(draw.role).set_defect(draw.defect);
  processor_of(draw.role).now = draw.tick.value();
}

Instant Strike::next_strike(Role role) { return due_ && role == draw_.role ? Instant{} : kNever; }

void Strike::strike(Role /*role*/, Replica& replica, unsigned cpu) {
  due_ = false;
  victim_ = &replica;
  cpu_ = cpu;
  const bool stuck = draw_.pattern.kind == Pattern::Kind::stuck;
  inject::Fault fault{.stuck_at = stuck ? std::optional{draw_.pattern.value} : std::nullopt};
  if (!draw_.reg) sampler_.describe_memory(draw_, replica, cpu, *image_, *result_);
  if (draw_.pattern.kind == Pattern::Kind::lasting) return;
  for (const unsigned bit : draw_.bits) {
    if (draw_.reg) {
      fault.place = *draw_.reg;
      fault.bit = bit;
    } else if (const auto byte = sampler_.find_byte(draw_, bit / 8, replica, cpu, *image_)) {
      fault.place =
          inject::Memory{.space = inject::Memory::Space::physical_address, .offset = byte->value};
      fault.bit = bit % 8;
      pages_.push_back(page_of(*byte));
    } else {
      continue;
    }
    faults_.push_back(fault);
  }
  if (draw_.place && !pages_.empty()) log_exactly(replica.memory(), page_of(*draw_.place));
  apply(replica, cpu);
  // A shadow page table would hide a flip in the guest's own.
  if (!pages_.empty()) replica.platform().pages_replaced(pages_);
  landed_at_ = Clock::now();
}

/// A back end may take a page for written that is fresh, or next to one that is. Whether a pair
/// sees the flip would then depend on the back end, and on the experiments before.
void Strike::log_exactly(GuestMemory& memory, PageNumber page) {
  memory.log_exactly(page);
  memory.populate(address_of(page), kPageSize);
  if (!memory.read_log_bits().contains(page) ||
      image_->page(page).sum != page_checksum(memory.page(page)))
    return;
  PageSet only;
  only.insert(page);
  memory.clear_log_bits(std::move(only));
}

void Strike::after_exit(Role role, Replica& replica) {
  if (role == draw_.role && draw_.pattern.kind == Pattern::Kind::stuck) apply(replica, cpu_);
}

void Strike::apply(Replica& replica, unsigned cpu) {
  for (const inject::Fault& fault : faults_)
    inject::flip(fault, {*sampler_.golden.guest, replica, cpu, {}});
}

trace::SoftProcessor& Strike::processor_of(Role role) {
  std::optional<trace::SoftProcessor>& processor = processors_.at(static_cast<std::size_t>(role));
  return processor ? *processor : processor.emplace(*sampler_.golden.system);
}

cpu::Exit Strike::run(Role role, Replica& replica, Instant until) {
  constexpr Duration kLongestWithoutKick = 2ms;
  const auto run_softly = [&](const trace::Course& course) {
    const auto stop = processor_of(role).run(replica, course);
    return std::holds_alternative<cpu::Exit>(stop) ? std::get<cpu::Exit>(stop) : cpu::Kicked{};
  };
  // A traced fault can start within the next rendezvous's site. No probe can be set until the
  // replica has left that, and by the time of a kick it could have passed the target.
  const Target* target = draw_.tick ? sampler_.golden.records.at(draw_.position).target() : nullptr;
  if (target != nullptr &&
      VirtualAddress{replica.vcpu().regs().rip} - (target->site.address + 1) < x86::kJumpSize - 1) {
    return run_softly({.limit = processor_of(role).now + 1});
  }
  if (role != draw_.role || !has_defect()) return replica.vcpu().run();
  return run_softly({.until = std::min(until, Clock::now() + kLongestWithoutKick)});
}

bool Strike::overran() const {
  return has_defect() &&
         processors_.at(static_cast<std::size_t>(draw_.role))->now > draw_.most_ticks;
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
  if (!pages_.empty()) victim_->memory().log_exactly(std::nullopt);
  due_ = false;
  if (has_defect()) processor_of(draw_.role).set_defect(draw_.defect = {});
  faults_.clear();
  pages_.clear();
}

}  // namespace twinvm::experiment
