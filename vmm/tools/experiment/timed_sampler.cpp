#include "tools/experiment/timed_sampler.h"

#include <algorithm>
#include <climits>

#include "engine/replica/virtual_memory.h"
#include "tools/experiment/contents.h"

namespace twinvm::experiment {

std::vector<SymbolMap::Extent> extents_of(const Stratum& stratum, const SymbolMap& symbols,
                                          SymbolMap::Areas areas) {
  switch (stratum.kind) {
    case Stratum::Kind::region: return symbols.region(areas, stratum.name);
    case Stratum::Kind::section: return symbols.section(areas, stratum.name);
    case Stratum::Kind::symbol: return symbols.symbol(areas, stratum.name);
    default: return {};
  }
}

TimedSampler::TimedSampler(const Golden::Contents& run, const Model& wanted, std::uint64_t its_seed)
    : Sampler(run, wanted, its_seed), totals_(strata.size()) {
  for (std::size_t i = 0; i < strata.size(); ++i)
    spaces_.push_back(strata[i].is_device() ? measure_requests(i) : measure(i));
}

std::span<const Point> TimedSampler::points() const { return golden.snapshots.points; }

bool TimedSampler::admits(const Point& point) const {
  if (&point == points().data()) return false;  // No timer chose the start.
  if (point.at < window.from || point.at >= window.to) return false;
  return model.function.empty() ||
         std::ranges::any_of(golden.symbols.symbol(point.areas, model.function), [&](auto code) {
           return point.instruction() - code.start < code.size;
         });
}

std::uint64_t TimedSampler::bits_at(const Stratum& stratum, const Point& point) const {
  if (stratum.kind == Stratum::Kind::memory) return point.used_pages * kPageSize * CHAR_BIT;
  std::uint64_t bits = register_bits(stratum);
  for (const SymbolMap::Extent& extent : extents_of(stratum, golden.symbols, point.areas)) {
    if (stratum.kind != Stratum::Kind::region) {
      bits += extent.size * CHAR_BIT;
      continue;
    }
    for (std::size_t area = 0; area < point.areas.size(); ++area) {
      if (point.areas[area].start - extent.start >= extent.size) continue;
      bits += point.used_pages_by_area[area] * kPageSize * CHAR_BIT;
    }
  }
  return bits;
}

Space TimedSampler::measure(std::size_t stratum) {
  const std::string& target = model.targets[stratum];
  std::uint64_t total = 0;
  double admitted = 0;
  for (const Point& point : points()) {
    const bool wanted = admits(point);
    admitted += wanted ? 1 : 0;
    totals_[stratum].push_back(total += wanted ? bits_at(strata[stratum], point) : 0);
  }
  const double seconds = to_seconds(golden.timeline.back());
  if (points().size() == 1) {
    fail(
        "the golden run has no points: the guest does next to nothing between exits, or it was "
        "recorded for another --scope");
  }
  if (admitted == 0) {
    fail("none of the golden run's {} points, over {:.3f} ms, is in {}", points().size() - 1,
         seconds * 1e3,
         model.function.empty() ? "that window" : fmt::format("a function '{}'", model.function));
  }
  if (total == 0) fail("the guest has no memory that is '{}'", target);
  return {target, static_cast<double>(total) / admitted,
          seconds * admitted / static_cast<double>(points().size() - 1)};
}

Experiment TimedSampler::plan_at_point(std::uint64_t number, Manner manner) const {
  inject::Random random = random_for(number);
  const std::vector<std::uint64_t>& totals = totals_[number % strata.size()];
  const std::uint64_t way = random() % totals.back();
  Experiment experiment = blank(number, number % strata.size(), random, manner);
  auto& [draw, result, kinship] = experiment;
  draw.point = std::ranges::upper_bound(totals, way) - totals.begin();
  const std::uint64_t bit = way - (draw.point == 0 ? 0 : totals[draw.point - 1]);
  draw.stratum->is_memory() ? place_in_bytes(draw, bit, random)
                            : place_in_register(draw, bit, random);

  const Point& point = points()[draw.point];
  result.at = point.at;
  result.place = draw.reg ? inject::name_of(*draw.reg) : "memory";
  result.bits = draw.bits;
  result.instruction = point.instruction();
  result.code = golden.symbols.label(point.areas, result.instruction);
  result.occupant = point.occupant;
  return experiment;
}

std::vector<Experiment> TimedSampler::plan(std::span<const std::uint64_t> numbers, Manner manner) {
  std::vector<Experiment> experiments;
  for (const std::uint64_t number : numbers) {
    const bool device = strata[number % strata.size()].is_device();
    experiments.push_back(device ? plan_request(number, manner) : plan_at_point(number, manner));
  }
  return experiments;
}

/// For the targets that are named by where they are mapped.
std::optional<VirtualAddress> TimedSampler::address_of_byte(const Draw& draw, std::uint64_t byte,
                                                            Replica& replica,
                                                            const Image& image) const {
  const auto extents = extents_of(*draw.stratum, golden.symbols, points()[draw.point].areas);
  if (draw.stratum->kind != Stratum::Kind::region) {
    for (const SymbolMap::Extent& extent : extents) {
      if (byte < extent.size) return extent.start + byte;
      byte -= extent.size;
    }
    return std::nullopt;
  }
  std::optional<VirtualAddress> found;
  std::uint64_t index = 0;
  for_each_used_page(
      replica, [&](PageNumber page) { return image.page(page).sum; },
      [&](VirtualAddress address, PageNumber /*page*/) {
        const auto holds = [&](auto extent) { return address - extent.start < extent.size; };
        if (std::ranges::any_of(extents, holds) && index++ == byte / kPageSize)
          found = address + byte % kPageSize;
      });
  return found;
}

std::optional<PhysicalAddress> TimedSampler::find_byte(const Draw& draw, unsigned skip,
                                                       Replica& replica, unsigned cpu,
                                                       const Image& image) const {
  const std::uint64_t byte = draw.byte + skip;
  if (draw.stratum->kind != Stratum::Kind::memory) {
    const auto address = address_of_byte(draw, byte, replica, image);
    const VirtualMemory memory{replica.memory(), replica.hardware().vcpu(cpu).special()};
    return address ? memory.translate(*address) : std::nullopt;
  }
  std::uint64_t index = 0;
  for (PageNumber page = 0; page < image.page_count(); ++page) {
    if (image.page(page).sum != 0 && index++ == byte / kPageSize)
      return address_of(page) + byte % kPageSize;
  }
  return std::nullopt;
}

void TimedSampler::describe_memory(const Draw& draw, Replica& replica, unsigned cpu,
                                   const Image& image, Result& result) const {
  const std::vector<Area>& areas = points()[draw.point].areas;
  const std::optional<PhysicalAddress> physical = result.physical =
      find_byte(draw, 0, replica, cpu, image);
  std::optional<VirtualAddress>& address = result.address;
  if (draw.stratum->kind != Stratum::Kind::memory) {
    address = address_of_byte(draw, draw.byte, replica, image);
  } else if (physical) {
    // Of a page's addresses, one that has a name is the most telling.
    for_each_used_page(
        replica, [&](PageNumber page) { return page == page_of(*physical) ? 1 : 0; },
        [&](VirtualAddress start, PageNumber /*page*/) {
          if (!address || area_of(areas, *address) == areas.size())
            address = start + physical->page_offset();
        });
  }
  if (address) result.data = golden.symbols.label(areas, *address);
  if (!physical) result.detail = "that address had no memory behind it yet";
}

}  // namespace twinvm::experiment
