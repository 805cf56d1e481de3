// An exhaustive campaign: one experiment for each bit of each interval that ends in a read.

#include <algorithm>
#include <climits>

#include "tools/experiment/traced/live_memory.h"

namespace twinvm::experiment {

/// Numbers the experiments as their reads come, and fills in those that are wanted.
class TracedSampler::Enumeration final : public LiveMemory {
 public:
  Enumeration(TracedSampler& sampler, Tracker& tracker, std::span<const std::uint64_t> wanted,
              Manner manner)
      : LiveMemory(tracker, sampler.strata),
        live(sampler.strata.size()),
        sampler_(sampler),
        wanted_(wanted),
        manner_(manner) {
    for (std::size_t stratum = 0; stratum < strata_.size(); ++stratum) {
      for (const inject::Place& place : strata_[stratum].registers) {
        for (const unsigned bit : inject::bits_of_register(place))
          bits_[cell_of(place, bit).value()].push_back({stratum, &place, bit});
      }
    }
  }

  bool is_done() const { return experiments.size() == wanted_.size(); }

  void see(const Sight& sight) override {
    LiveMemory::see(sight);
    const trace::Block& block = sight.passage.block;
    if (block.id >= spent_.size()) spent_.resize(block.id + 1);
    if (sight.admitted != 0) ++era_;
    if (spent_[block.id] == era_) return;
    for (unsigned step = 0; step < sight.passage.steps; ++step) follow(sight, step);
    if (sight.passage.steps == block.steps.size() && sight.admitted == 0) spent_[block.id] = era_;
  }

  void upset(Strand& strand) override {
    use(strand, {0, trace::cell::kCount}, strand.tick, strand.instruction);
  }
  void resumed(Strand& /*strand*/) override { ++era_; }

  std::uint64_t count = 0;
  std::vector<Volume> live;  ///< By stratum.
  std::vector<Experiment> experiments;

 private:
  struct Bit {
    std::size_t stratum = 0;
    const inject::Place* place = nullptr;
    unsigned number = 0;
  };
  /// A thread's own clock of admitted instructions, and that at the last use of each cell.
  struct Stamps {
    Tick clock = 0;
    std::vector<Tick> cells = std::vector<Tick>(trace::cell::kCount);
  };

  /// `fill` is given each wanted one of `bits` more experiments, with its index among those.
  void add(std::size_t stratum, std::uint64_t bits, Tick weight, const auto& fill) {
    live[stratum] += Volume{bits} * weight;
    for (count += bits; !is_done() && wanted_[experiments.size()] < count;) {
      const std::uint64_t number = wanted_[experiments.size()];
      inject::Random random = sampler_.random_for(number);
      Experiment& experiment =
          experiments.emplace_back(sampler_.blank(number, stratum, random, manner_));
      experiment.result.weight = weight;
      fill(experiment, number - (count - bits), random);
      sampler_.set_point(experiment.draw);
    }
  }

  void take(const Interval& interval) override {
    for (std::size_t stratum = 0; stratum < strata_.size(); ++stratum) {
      // All targets hold the whole of an interval, or none of it.
      const Range first = Range::of(interval.address, 1);
      if (!strata_[stratum].is_memory() ||
          !interval.resident.first_part(interval.resident.grounds[stratum], first).second)
        continue;
      add(stratum, interval.size * CHAR_BIT, interval.length,
          [&](Experiment& experiment, std::uint64_t bit, inject::Random& /*random*/) {
            sampler_.set_live_bit(experiment, live_bit(interval, bit));
          });
    }
  }

  void follow(const Sight& sight, unsigned step) {
    const trace::Step& made = sight.passage.block.steps[step];
    const Tick tick = sight.passage.start + step;
    if (sight.admits(step)) ++stamps_[sight.strand.serial].clock;
    use(sight.strand, {trace::cell::kInstructionPointer, sizeof tick}, tick, made.address);
    for (trace::RegisterUse cells : made.registers) {
      cells.reads = cells.reads || sight.passage.unfinished;
      use(sight.strand, cells, tick, made.address);
    }
    for (std::size_t stratum = 0;
         stratum < strata_.size() && sight.admits(step) && !sight.passage.unfinished; ++stratum) {
      if (strata_[stratum].kind != Stratum::Kind::result) continue;
      add(stratum, tracker_.bits_at(stratum, made), 1,
          [&](Experiment& experiment, std::uint64_t bit, inject::Random& random) {
            sampler_.set_result(experiment, tracker_, sight, step, bit, random);
          });
    }
  }

  void use(const Strand& strand, trace::RegisterUse cells, Tick tick, VirtualAddress instruction) {
    Stamps& stamps = stamps_[strand.serial];
    for (auto cell = bits_.lower_bound(cells.first);
         cell != bits_.end() && cell->first < cells.first + cells.count; ++cell) {
      const Tick weight = stamps.clock - std::exchange(stamps.cells[cell->first], stamps.clock);
      if (!cells.reads || weight == 0) continue;
      for (const Bit& bit : cell->second) {
        add(bit.stratum, 1, weight,
            [&](Experiment& experiment, std::uint64_t /*index*/, inject::Random& /*random*/) {
              const Moment moment = tracker_.moment(strand, tick, instruction);
              experiment.draw.reg = *bit.place;
              experiment.draw.bits = {bit.number};
              experiment.result.reader = *moment.own_code;
              sampler_.set_time(experiment, moment);
              sampler_.set_register(experiment, *strand.resident->layout);
            });
      }
    }
  }

  TracedSampler& sampler_;
  const std::span<const std::uint64_t> wanted_;
  const Manner manner_;
  std::map<trace::cell::Number, std::vector<Bit>> bits_;
  std::map<std::size_t, Stamps> stamps_;  ///< By thread.
  /// Once a block has run, its next runs end no interval until another instruction is admitted.
  std::uint64_t era_ = 1;
  std::vector<std::uint64_t> spent_;
};

void TracedSampler::count_all() {
  Tracker tracker = make_tracker();
  Enumeration enumeration{*this, tracker, {}, {}};
  tracker.run(enumeration, [](Tracer& tracer) { tracer.run_to(UINT64_MAX); });
  count_ = enumeration.count;
  // A read of a stack that was never written counts from before the stack was that deep.
  for (std::size_t i = 0; i < strata.size(); ++i) {
    spaces_[i].live = static_cast<double>(enumeration.live[i]);
    spaces_[i].faults = std::max(spaces_[i].faults, spaces_[i].live);
  }
}

std::vector<Experiment> TracedSampler::plan_all(std::span<const std::uint64_t> numbers,
                                                Manner manner) {
  constexpr Tick kBetweenLooks = 10'000'000;
  Tracker tracker = make_tracker();
  Enumeration enumeration{*this, tracker, numbers, manner};
  tracker.run(enumeration, [&](Tracer& tracer) {
    while (!enumeration.is_done() && tracer.run_to(tracker.now() + kBetweenLooks)) continue;
  });
  return std::move(enumeration.experiments);
}

}  // namespace twinvm::experiment
