#include <algorithm>
#include <numeric>

#include "tools/experiment/contents.h"

namespace twinvm::experiment {
namespace {

constexpr unsigned kByteBits = 8;
/// Faults of several bits stay within one aligned word of memory.
constexpr unsigned kMemoryWordBits = 64;

/// The first bit, and then those that the pattern adds from among `all`.
std::vector<unsigned> spread(const Pattern& pattern, std::vector<unsigned> all, unsigned first,
                             inject::Random& random) {
  const std::size_t count = std::min<std::size_t>(pattern.count, all.size());
  const std::size_t index = std::ranges::find(all, first) - all.begin();
  if (pattern.kind == Pattern::Kind::burst) {
    // One that would reach beyond the end starts earlier.
    const std::size_t start = std::min(index, all.size() - count);
    all.erase(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(start));
  } else {
    std::swap(all[0], all[index]);
    for (std::size_t i = 1; i < count; ++i) std::swap(all[i], all[i + random() % (all.size() - i)]);
  }
  all.resize(count);
  std::ranges::sort(all);
  return all;
}

void place_in_register(Draw& draw, std::uint64_t bit, inject::Random& random) {
  for (const inject::Place& place : draw.stratum->registers) {
    const std::vector<unsigned> bits = inject::bits_of_register(place);
    if (bit < bits.size()) {
      draw.reg = place;
      draw.bits = spread(draw.pattern, bits, bits[bit], random);
      return;
    }
    bit -= bits.size();
  }
}

void place_in_bytes(Draw& draw, std::uint64_t bit, inject::Random& random) {
  std::vector<unsigned> word(kMemoryWordBits);
  std::iota(word.begin(), word.end(), 0);
  draw.bits = spread(draw.pattern, word, bit % kMemoryWordBits, random);
  const unsigned skipped = (draw.bits.empty() ? bit % kMemoryWordBits : draw.bits[0]) / kByteBits;
  draw.byte = round_down(bit, kMemoryWordBits) / kByteBits + skipped;
  for (unsigned& each : draw.bits) each -= skipped * kByteBits;
}

/// The one that is nearest before a request, from which an experiment can reach it.
std::size_t point_before(const std::vector<Point>& points, std::uint64_t position) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < points.size(); ++i) {
    if (points[i].position < position && points[i].position > points[best].position) best = i;
  }
  return best;
}

}  // namespace

Sampler::Contents::Contents(const Golden::Contents& run, const Model& wanted,
                            std::uint64_t its_seed)
    : golden(run),
      model(wanted),
      seed(its_seed),
      pattern(parse_pattern(model.fault)),
      window(parse_window(model.window)),
      role(parse_replica(model.replica)) {
  check(model);
  for (const std::string& target : model.targets) add_urn(target);
}

bool Sampler::Contents::admits(const Point& point) const {
  if (&point == golden.snapshots.points.data()) return false;  // No timer chose the start.
  if (point.at < window.from || point.at >= window.to) return false;
  return model.function.empty() ||
         std::ranges::any_of(golden.symbols.symbol(point.areas, model.function), [&](auto code) {
           return point.instruction() - code.start < code.size;
         });
}

bool Sampler::Contents::admits(const Stratum& stratum, std::uint64_t position) const {
  const auto* call = std::get_if<Record::Call>(&golden.records[position].body);
  const Duration at = golden.timeline[position];
  if (call == nullptr || call->reply->result <= 0 || at < window.from || at >= window.to)
    return false;
  const Op op = call->request.op;
  const bool booted = golden.guest->booted();
  if (stratum.kind != Stratum::Kind::packet_drop)
    return op == Op::read_at || (op == Op::read && !booted);
  return booted && (op == Op::read || op == Op::write) &&
         call->request.handle > Handle::standard_error;
}

std::vector<SymbolMap::Extent> Sampler::Contents::extents(const Stratum& stratum,
                                                          const Point& point) const {
  switch (stratum.kind) {
    case Stratum::Kind::region: return golden.symbols.region(point.areas, stratum.name);
    case Stratum::Kind::section: return golden.symbols.section(point.areas, stratum.name);
    case Stratum::Kind::symbol: return golden.symbols.symbol(point.areas, stratum.name);
    default: return {};
  }
}

std::uint64_t Sampler::Contents::bits_at(const Stratum& stratum, const Point& point) const {
  if (stratum.kind == Stratum::Kind::memory) return point.used_pages * kPageSize * kByteBits;
  std::uint64_t bits = 0;
  for (const inject::Place& place : stratum.registers)
    bits += inject::bits_of_register(place).size();
  for (const SymbolMap::Extent& extent : extents(stratum, point)) {
    if (stratum.kind != Stratum::Kind::region) {
      bits += extent.size * kByteBits;
      continue;
    }
    for (std::size_t area = 0; area < point.areas.size(); ++area) {
      if (point.areas[area].start - extent.start >= extent.size) continue;
      bits += point.used_pages_by_area[area] * kPageSize * kByteBits;
    }
  }
  return bits;
}

void Sampler::Contents::add_urn(const std::string& target) {
  Urn urn{parse_target(target, golden.system->cpuid().xsave_components())};
  for (const inject::Place& place : urn.stratum.registers) require_register(place, *golden.system);
  std::uint64_t total = 0;
  if (urn.stratum.is_device()) {
    for (std::uint64_t position = 0; position < golden.records.size(); ++position) {
      urn.totals.push_back(total += admits(urn.stratum, position) ? 1 : 0);
    }
    if (total == 0) fail("the golden run has no request that '{}' could hit", target);
    spaces.push_back({target, static_cast<double>(total), 1});
  } else {
    const std::vector<Point>& points = golden.snapshots.points;
    double admitted = 0;
    for (const Point& point : points) {
      const bool wanted = admits(point);
      admitted += wanted ? 1 : 0;
      urn.totals.push_back(total += wanted ? bits_at(urn.stratum, point) : 0);
    }
    const double seconds = to_seconds(golden.timeline.back());
    if (points.size() == 1)
      fail("the guest does next to nothing between exits: no point was found");
    if (admitted == 0) {
      fail("none of the golden run's {} points, over {:.3f} ms, is in {}", points.size() - 1,
           seconds * 1e3,
           model.function.empty() ? "that window" : fmt::format("a function '{}'", model.function));
    }
    if (total == 0) fail("the guest has no memory that is '{}'", target);
    spaces.push_back({target, static_cast<double>(total) / admitted,
                      seconds * admitted / static_cast<double>(points.size() - 1)});
  }
  urns.push_back(std::move(urn));
}

Draw Sampler::Contents::draw(std::uint64_t number) const {
  inject::Random random{checksum(bytes_of(number), seed)};
  const Urn& urn = urns[number % urns.size()];
  const std::uint64_t way = random() % urn.totals.back();
  const std::size_t index = std::ranges::upper_bound(urn.totals, way) - urn.totals.begin();
  const Role either = random() % 2 == 0 ? Role::leader : Role::follower;
  Draw draw{&urn.stratum, pattern, index, role.value_or(either)};

  const std::uint64_t bit = way - (index == 0 ? 0 : urn.totals[index - 1]);
  if (urn.stratum.is_device()) {
    draw.request = index;
    draw.point = point_before(golden.snapshots.points, index);
    if (urn.stratum.kind != Stratum::Kind::read_corrupt) return draw;
    const Bytes& data = std::get<Record::Call>(golden.records[index].body).reply->data;
    place_in_bytes(draw, random() % (data.size() * kByteBits), random);
  } else if (urn.stratum.kind == Stratum::Kind::registers) {
    place_in_register(draw, bit, random);
  } else {
    place_in_bytes(draw, bit, random);
  }
  return draw;
}

Sampler::Sampler(const Golden& golden, const Model& model, std::uint64_t seed)
    : contents_(std::make_unique<Contents>(golden.contents(), model, seed)) {}

Sampler::~Sampler() = default;

const std::vector<Sampler::Space>& Sampler::spaces() const { return contents_->spaces; }

std::size_t Sampler::point_of(std::uint64_t number) const { return contents_->draw(number).point; }

}  // namespace twinvm::experiment
