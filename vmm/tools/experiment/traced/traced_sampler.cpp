#include "tools/experiment/traced/traced_sampler.h"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <numeric>

#include "base/fd.h"
#include "base/overloaded.h"

namespace twinvm::experiment {
namespace {

/// Adds up the faults of each target.
class Census final : public Survey {
 public:
  Census(Tracker& tracker, std::span<Volume> volumes) : tracker_(tracker), volumes_(volumes) {}

  void see(const Sight& sight) override {
    for (std::size_t i = 0; i < volumes_.size() && sight.admitted != 0; ++i)
      volumes_[i] += tracker_.volume(i, sight);
  }

 private:
  Tracker& tracker_;
  std::span<Volume> volumes_;
};

}  // namespace

std::optional<trace::cell::Number> cell_of(const inject::Place& place, unsigned bit) {
  namespace cell = trace::cell;
  using Found = std::optional<cell::Number>;
  const unsigned byte = bit / CHAR_BIT;
  return std::visit(Overloaded{[&](const inject::Register& reg) -> Found {
                                 return cell::general(reg.index) +
                                        (cell::general(reg.index) == cell::kFlags ? bit : byte);
                               },
                               [&](const inject::VectorRegister& reg) -> Found {
                                 return cell::vector(reg.index) + byte;
                               },
                               [&](const inject::MaskRegister& reg) -> Found {
                                 return cell::kMasks + 8 * reg.index + byte;
                               },
                               [](const auto& /*other*/) -> Found { return std::nullopt; }},
                    place);
}

TracedSampler::TracedSampler(const Golden::Contents& run, const Model& wanted,
                             std::uint64_t its_seed)
    : Sampler(run, wanted, its_seed), catalogue_(run.symbols), volumes_(strata.size()) {
  if (golden.guest->booted())
    fail("--scope {} is for a program; a kernel takes --scope machine", model.scope);
  if (!golden.changed_files.empty()) {
    fail("the faults of this campaign cannot be found again without {} as it was",
         golden.changed_files.front());
  }
  if (!model.window.empty()) find_window();
  take_census();
  if (model.exhaustive) count_all();
}

/// All instructions count as equally long.
void TracedSampler::find_window() {
  Tracker tracker = make_tracker();
  Census nothing{tracker, {}};
  tracker.run(nothing, [](Tracer& tracer) { tracer.run_to(UINT64_MAX); });
  const auto tick_at = [&](Duration time) {
    const double share = std::min(to_seconds(time) / to_seconds(golden.timeline.back()), 1.0);
    return static_cast<Tick>(std::ceil(share * static_cast<double>(tracker.now())));
  };
  first_ = tick_at(window.from);
  end_ = tick_at(window.to);
}

void TracedSampler::take_census() {
  // From a point, an experiment takes half a gap to reach its fault, at a few nanoseconds a tick.
  constexpr Tick kShortestGap = 100'000;
  constexpr Tick kMostPoints = 500, kTicksInANanosecond = 3;
  const Tick gap = std::max<Tick>(
      golden.timeline.back().count() * kTicksInANanosecond / kMostPoints, kShortestGap);
  Tracker tracker = make_tracker();
  Census census{tracker, volumes_};
  tracker.run(census, [&](Tracer& tracer) {
    points_ = {golden.snapshots.points.front()};
    Cursor cursor{golden.recording.first()};
    std::size_t bytes = 0;
    while (tracer.run_to(tracker.now() + gap)) {
      // The room for points is given out as the run goes on.
      const double share =
          to_seconds(golden.timeline[tracer.position() + 1]) / to_seconds(golden.timeline.back());
      if (static_cast<double>(bytes) > share * kMostPointBytes) continue;
      bytes += points_.emplace_back(tracer.take_point(cursor)).size();
      cursor.move(points_, points_.size() - 1);
    }
  });
  coverage_ = {tracker.now(), tracker.before_main()};
  for (std::size_t i = 0; i < strata.size(); ++i) {
    spaces_.push_back(strata[i].is_device() ? measure_requests(i) : space_of(i, tracker.clock()));
  }
}

Space TracedSampler::space_of(std::size_t stratum, Tick admitted) {
  const std::string& target = model.targets[stratum];
  if (coverage_.before_main == coverage_.instructions)
    fail("the guest never comes to main; --scope process takes all of its run");
  if (admitted == 0) {
    fail("none of the golden run's {} instructions, over {:.3f} ms, is in {}{}",
         coverage_.instructions, to_seconds(golden.timeline.back()) * 1e3,
         model.function.empty() ? "that window" : fmt::format("a function '{}'", model.function),
         coverage_.before_main != 0 ? " from main on" : "");
  }
  const bool results = strata[stratum].kind == Stratum::Kind::result;
  if (volumes_[stratum] == 0)
    fail("the guest has no {} that is '{}'", results ? "instruction there with a result" : "memory",
         target);
  const auto faults = static_cast<double>(volumes_[stratum]);
  if (results) return {target, faults, 1, faults};
  const double share = static_cast<double>(admitted) / static_cast<double>(coverage_.instructions);
  return {target, faults / static_cast<double>(admitted),
          share * to_seconds(golden.timeline.back()), faults};
}

std::vector<Experiment> TracedSampler::plan(std::span<const std::uint64_t> numbers, Manner manner) {
  std::vector<Experiment> experiments;
  if (model.exhaustive && !numbers.empty() && numbers.front() < Candidate::kFirstNumber)
    return plan_all(numbers, manner);
  std::vector<Experiment*> sampled;
  experiments.reserve(numbers.size());
  for (const std::uint64_t number : numbers) {
    const std::size_t stratum = number % strata.size();
    if (number >= Candidate::kFirstNumber) {
      experiments.push_back(plan_candidate(number));
    } else if (strata[stratum].is_device()) {
      experiments.push_back(plan_request(number, manner));
    } else {
      inject::Random random = random_for(number);
      sampled.push_back(&experiments.emplace_back(blank(number, stratum, random, manner)));
    }
  }
  if (!sampled.empty()) plan_sample(sampled, manner);
  return experiments;
}

void TracedSampler::set_time(Experiment& experiment, const Moment& moment) const {
  constexpr Tick kHangFactor = 4, kHangSlack = 10'000'000;
  auto& [draw, result, kinship] = experiment;
  draw.tick = result.executed = moment.tick;
  draw.most_ticks = moment.tick + kHangFactor * coverage_.instructions + kHangSlack;
  const double share =
      static_cast<double>(moment.tick) / static_cast<double>(coverage_.instructions);
  result.at = std::chrono::ceil<Duration>(golden.timeline.back() * share);
  result.instruction = moment.instruction;
  result.code = *moment.code;
  result.occupant = moment.occupant;
}

void TracedSampler::set_memory(Experiment& experiment, const Layout& layout, const Holder& holder,
                               VirtualAddress address) {
  Result& result = experiment.result;
  result.place = "memory";
  result.bits = experiment.draw.bits;
  result.address = address;
  result.physical = experiment.draw.place;
  result.object = holder.thing->name;
  result.element = holder.element_at(address);
  result.data.region = holder.region;
  if (const Layout::Module* module = layout.module_at(address);
      module != nullptr && holder.region.empty()) {
    const symbols::Names::Entry* entry = module->object->symbols().at(address.value - module->bias);
    result.data = {std::filesystem::path{module->path}.filename(),
                   module->object->section_at(address.value - module->bias),
                   entry != nullptr ? symbols::demangle(entry->name) : ""};
  }
}

void TracedSampler::set_register(Experiment& experiment, const Layout& layout) {
  auto& [draw, result, kinship] = experiment;
  result.place = inject::name_of(draw.reg.value());
  result.bits = draw.bits;
  result.object = catalogue_.in_register(layout, result.instruction, *draw.reg).name;
}

void TracedSampler::set_result(Experiment& experiment, Tracker& tracker, const Sight& sight,
                               unsigned step, unsigned bit, inject::Random& random) const {
  constexpr unsigned kNarrowestVector = 128;
  Draw& draw = experiment.draw;
  Result& result = experiment.result;
  const trace::Step& made = sight.passage.block.steps[step];
  const trace::Product& product = made.product.value();
  set_time(experiment, tracker.moment(sight.strand, sight.passage.start + step, made.address));
  if (pattern.lasts()) {
    draw.defect = trace::WrongResults{made.operation, product.kind, bit};
  } else {
    draw.early = true;
    ++*draw.tick;
  }

  std::vector<unsigned> all(product.bits);
  std::iota(all.begin(), all.end(), 0);
  if (product.cell) {
    const trace::cell::Number first = *product.cell;
    if (first < trace::cell::kVectors) {
      draw.reg.emplace(inject::Register{first / 8U});
    } else {
      const unsigned index = (first - trace::cell::kVectors) / trace::cell::kVectorSize;
      draw.reg.emplace(
          inject::VectorRegister{index, std::max<unsigned>(product.bits, kNarrowestVector)});
    }
    draw.bits = spread(pattern, all, bit, random);
    for (unsigned& each : draw.bits) each += first % 8 * CHAR_BIT;
    result.place = inject::name_of(*draw.reg);
    result.bits = draw.bits;
    return;
  }

  // A store can have a piece in each of two pages.
  std::uint64_t skipped = 0;
  sight.passage.each_access(step, step + 1, [&](unsigned /*step*/, const trace::Access& access) {
    if (!access.writes || draw.place) return;
    if (bit >= skipped + access.size * CHAR_BIT) {
      skipped += access.size * CHAR_BIT;
      return;
    }
    all.resize(access.size * CHAR_BIT);
    draw.bits = spread(pattern, all, bit - skipped, random);
    draw.place = access.place;
    const Resident& resident = *sight.strand.resident;
    set_memory(experiment, *resident.layout,
               tracker.holder_of(resident, access.address, made.address), access.address);
  });
}

void TracedSampler::set_live_bit(Experiment& experiment, const LiveBit& live) const {
  experiment.draw.place = live.place;
  experiment.draw.bits = {live.bit};
  experiment.result.reader = *live.use.own_code;
  set_time(experiment, live.use);
  set_memory(experiment, *live.layout, live.holder, live.address);
  set_point(experiment.draw);
}

void TracedSampler::set_point(Draw& draw) const {
  // A point is after any change of threads at its tick.
  draw.point = std::ranges::upper_bound(points_, draw.tick.value() - (draw.early ? 1 : 0), {},
                                        &Point::tick) -
               points_.begin() - 1;
}

std::map<std::string, std::string> TracedSampler::sources() const {
  namespace fs = std::filesystem;
  std::map<std::string, std::string> texts;
  for (const auto& [path, program] : catalogue_.programs_by_source()) {
    std::error_code unknown;
    if (path.starts_with("/usr/") || ::access(path.c_str(), R_OK) != 0 ||
        fs::file_size(path, unknown) > kMiB)
      continue;
    if (fs::last_write_time(path, unknown) <= fs::last_write_time(program, unknown))
      texts[path] = text_of(read_file(path));
  }
  return texts;
}

}  // namespace twinvm::experiment
