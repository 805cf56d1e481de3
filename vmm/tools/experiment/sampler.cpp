#include "tools/experiment/sampler.h"

#include <algorithm>
#include <numeric>

#include "tools/experiment/contents.h"
#include "tools/experiment/timed_sampler.h"
#include "tools/experiment/traced/traced_sampler.h"

namespace twinvm::experiment {
namespace {

constexpr unsigned kByteBits = 8;
/// Faults of several bits stay within one aligned word of memory.
constexpr unsigned kMemoryWordBits = 64;

std::vector<Stratum> strata_of(const Model& model, const cpu::System& system) {
  check(model);
  check_as_a_whole(model);
  std::vector<Stratum> strata;
  for (const std::string& target : model.targets) {
    strata.push_back(parse_target(target, system.cpuid().xsave_components()));
    for (const inject::Place& place : strata.back().registers) require_register(place, system);
  }
  return strata;
}

/// The one that is nearest before a request, from which an experiment can reach it.
std::size_t point_before(std::span<const Point> points, std::uint64_t position) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < points.size(); ++i) {
    if (points[i].position < position && points[i].position > points[best].position) best = i;
  }
  return best;
}

bool can_hit(const Stratum& stratum, const Record& record, bool booted) {
  const auto* call = std::get_if<Record::Call>(&record.body);
  if (call == nullptr || call->reply->result <= 0) return false;
  const Op op = call->request.op;
  if (stratum.kind != Stratum::Kind::packet_drop)
    return op == Op::read_at || (op == Op::read && !booted);
  return booted && (op == Op::read || op == Op::write) &&
         call->request.handle > Handle::standard_error;
}

}  // namespace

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

std::uint64_t register_bits(const Stratum& stratum) {
  std::uint64_t bits = 0;
  for (const inject::Place& place : stratum.registers)
    bits += inject::bits_of_register(place).size();
  return bits;
}

std::unique_ptr<Sampler> Sampler::make(const Golden& golden, const Model& model,
                                       std::uint64_t seed) {
  if (model.is_traced()) return std::make_unique<TracedSampler>(golden.contents(), model, seed);
  return std::make_unique<TimedSampler>(golden.contents(), model, seed);
}

Sampler::Sampler(const Golden::Contents& run, Model wanted, std::uint64_t its_seed)
    : golden(run),
      model(std::move(wanted)),
      seed(its_seed),
      pattern(parse_pattern(model.fault)),
      window(parse_window(model.window)),
      strata(strata_of(model, *run.system)) {}

Experiment Sampler::blank(std::uint64_t number, std::size_t stratum, inject::Random& random,
                          Manner manner) const {
  const Role either = random() % 2 == 0 ? Role::leader : Role::follower;
  // A device's fault reaches both replicas alike, so a pair would do just what one replica does.
  const bool paired = manner.reliable && !strata[stratum].is_device();
  const Role role = paired ? parse_replica(model.replica).value_or(either) : Role::leader;
  return {
      {.stratum = &strata[stratum], .pattern = pattern, .role = role},
      {.number = number, .target = model.targets[stratum], .replica = std::string{name_of(role)}}};
}

Space Sampler::measure_requests(std::size_t stratum) {
  std::vector<std::uint64_t>& positions = requests_[stratum];
  for (std::uint64_t position = 0; position < golden.records.size(); ++position) {
    const Duration at = golden.timeline[position];
    if (at >= window.from && at < window.to &&
        can_hit(strata[stratum], golden.records[position], golden.guest->booted())) {
      positions.push_back(position);
    }
  }
  if (positions.empty())
    fail("the golden run has no request that '{}' could hit", model.targets[stratum]);
  return {model.targets[stratum], static_cast<double>(positions.size()), 1};
}

Experiment Sampler::plan_request(std::uint64_t number, Manner manner) const {
  inject::Random random = random_for(number);
  const std::vector<std::uint64_t>& positions = requests_.at(number % strata.size());
  const std::uint64_t request = positions[random() % positions.size()];
  Experiment experiment = blank(number, number % strata.size(), random, manner);
  auto& [draw, result, kinship] = experiment;
  draw.request = request;
  draw.point = point_before(points(), request);
  if (draw.stratum->kind == Stratum::Kind::read_corrupt) {
    const Bytes& data = std::get<Record::Call>(golden.records[request].body).reply->data;
    place_in_bytes(draw, random() % (data.size() * kByteBits), random);
  }

  const Point& point = points()[draw.point];
  result.at = golden.timeline[request];
  result.place = draw.stratum->kind == Stratum::Kind::packet_drop ? "packet" : "read";
  result.bits = draw.bits;
  result.instruction = point.instruction();
  for (std::uint64_t position = request; position > point.position;) {
    if (const auto* exit = std::get_if<Record::Exit>(&golden.records[--position].body)) {
      result.instruction = VirtualAddress{exit->regs.rip};
      break;
    }
  }
  result.code = golden.symbols.label(point.areas, result.instruction);
  return experiment;
}

}  // namespace twinvm::experiment
