// Where the faults of a target can be, at the moment that a Tracker has come to.

#include <algorithm>
#include <climits>

#include "engine/replica/virtual_memory.h"
#include "tools/experiment/traced/tracker.h"

namespace twinvm::experiment {

void Tracker::measure_widths() {
  const bool first = std::exchange(measured_, version_) == 0;
  widths_.resize(sampler_.strata.size());
  for (std::size_t i = 0; i < widths_.size(); ++i) {
    if (first) widths_[i] = register_bits(sampler_.strata[i]);
    if (!sampler_.strata[i].is_memory()) continue;
    std::uint64_t bytes = 0;
    for (const auto& resident : residents_) bytes += resident->bytes_of(resident->grounds[i]);
    widths_[i] = bytes * CHAR_BIT;
  }
}

std::uint64_t Tracker::bits_at(std::size_t stratum, const trace::Step& step) {
  if (measured_ != version_) measure_widths();
  const Stratum& target = sampler_.strata[stratum];
  if (target.kind != Stratum::Kind::result) return widths_[stratum];
  return step.product && step.product->kind == target.result_class ? step.product->bits : 0;
}

std::uint64_t Tracker::result_bits(std::size_t stratum, const Sight& sight) {
  const trace::Passage& passage = sight.passage;
  if (sampler_.strata[stratum].kind != Stratum::Kind::result) return 0;
  std::uint64_t bits = 0;
  for (unsigned step = 0; step < passage.steps && !passage.unfinished; ++step) {
    if (sight.admits(step)) bits += bits_at(stratum, passage.block.steps[step]);
  }
  return bits;
}

std::pair<std::shared_ptr<Resident>, VirtualAddress> Tracker::pick(std::size_t stratum,
                                                                   inject::Random& random) {
  std::uint64_t byte = random() % (widths_[stratum] / CHAR_BIT);
  for (auto each = residents_.begin();; ++each) {
    const Ground& ground = (*each)->grounds[stratum];
    if (byte < (*each)->bytes_of(ground)) return {*each, (*each)->pick(ground, random)};
    byte -= (*each)->bytes_of(ground);
  }
}

Holder Tracker::holder_of(const Resident& resident, VirtualAddress address,
                          VirtualAddress instruction) {
  const std::size_t area = area_of(resident.areas, address);
  const std::string_view name =
      area < resident.areas.size() ? std::string_view{resident.areas[area].name} : "[stack]";
  const std::string_view region = name == "[heap]"    ? "heap"
                                  : name == "[stack]" ? "stack"
                                                      : "anonymous";
  const auto born = [&](Holder holder, std::string_view its_region) {
    holder.born = std::max(holder.born, resident.born);
    holder.region = its_region;
    return holder;
  };
  if (const Holder* block = resident.heap.find(address); block != nullptr)
    return born(*block, region);
  for (const Strand* strand : resident.strands) {
    if (strand->locals.contains(address))
      return born(catalogue.in_thread_locals(*resident.layout, strand->locals, address), region);
    const std::vector<Frame>& frames = strand->frames;
    if (!strand->stack.contains(address) || frames.empty() || address >= frames.front().top)
      continue;
    const auto callee = std::ranges::partition_point(
        frames, [&](const Frame& frame) { return frame.top > address; });
    const bool innermost = callee == frames.end();
    const VirtualAddress at = !innermost          ? callee->call
                              : strand == strand_ ? instruction
                                                  : strand->instruction;
    const Range frame{innermost ? strand->stack_pointer : callee->top, std::prev(callee)->top};
    return born(catalogue.in_frame(*resident.layout, at, frame, address), region);
  }
  if (const Layout::Module* module = resident.layout->module_at(address))
    return born(catalogue.in_file(*module, address), {});

  const std::string_view plain = name.starts_with('[') ? region : name.substr(name.rfind('/') + 1);
  const bool own = sampler_.model.scope == "program" && plain != "stack";
  const Thing& rest = catalogue.thing(fmt::format("({})", plain), own ? "heap" : "other");
  // An allocator's own words lie between its blocks.
  const std::uint64_t unit = resident.heap.bytes() != 0 ? sizeof(std::uint64_t) : kPageSize;
  return born({Range::of(VirtualAddress{round_down(address.value, unit)}, unit), &rest},
              std::string_view{rest.name}.substr(1, plain.size()));
}

Resident* Tracker::resident_of(std::int64_t space) const {
  const auto found = std::ranges::find_if(
      residents_, [&](const auto& resident) { return resident->space == space; });
  return found != residents_.end() ? found->get() : nullptr;
}

bool Tracker::is_bound(const Resident& resident, VirtualAddress address) const {
  return resident_of(resident.space) == &resident &&
         tree_.memory.at(resident.space).tables().is_bound(address);
}

std::optional<PhysicalAddress> Tracker::translate(const Resident& resident,
                                                  VirtualAddress address) {
  if (resident_of(resident.space) != &resident) return std::nullopt;
  cpu::SpecialRegisters special = replica_.last_vcpu().special();
  special.cr3 = resident.root.value;
  return VirtualMemory{replica_.memory(), special}.translate(address);
}

}  // namespace twinvm::experiment
