// A sample of the whole fault space, and which of its faults need no run.

#include <algorithm>
#include <climits>

#include "tools/experiment/traced/fates.h"
#include "tools/experiment/traced/traced_sampler.h"

namespace twinvm::experiment {
namespace {

constexpr trace::cell::Number kNoCell = trace::cell::kCount;

bool holds_stuck_bits(trace::cell::Number cell) {
  return cell < trace::cell::kInstructionPointer || cell >= trace::cell::kVectors;
}

void prune_for_pair(Result& result, const Fate& fate) {
  if (fate.compared) {
    result.basis = Basis::caught;
    result.verdict = Verdict::recovered;
  } else if (!fate.use && !fate.may_be_compared) {
    result.basis = Basis::unread;
  }
}

void prune_alone(Experiment& experiment, const Fate& fate) {
  auto& [draw, result, kinship] = experiment;
  if (!fate.use) result.basis = Basis::unread;
  if (!fate.use || fate.has_copy || draw.bits.size() != 1 || fate.use->tick < draw.tick) return;
  // Until its use the flip changes nothing, so it may as well strike then.
  draw.tick = fate.use->tick;
  draw.early = false;
  const unsigned bit = draw.bits[0];
  const std::uint64_t place = draw.reg ? ~std::uint64_t{cell_of(*draw.reg, bit).value()}
                                       : draw.place.value().value + bit / CHAR_BIT;
  kinship = checksum(bytes_of(std::array{*draw.tick, place, std::uint64_t{bit % CHAR_BIT}}));
}

}  // namespace

/// Finds each fault where its number puts it among all those of its target, and follows it.
class TracedSampler::Sampling final : public Survey {
 public:
  Sampling(TracedSampler& sampler, Tracker& tracker, std::span<Experiment*> experiments)
      : fates(tracker, experiments.size()),
        sampler_(sampler),
        tracker_(tracker),
        experiments_(experiments),
        queues_(sampler.strata.size()),
        unplaced_(experiments.size()) {
    for (std::size_t fault = 0; fault < experiments.size(); ++fault) {
      inject::Random random = sampler.random_for(~experiments[fault]->result.number);
      const Volume high = random();
      queues_[stratum_of(fault)].waiting.emplace_back(
          (high << 64 | random()) % sampler.volumes_[stratum_of(fault)], fault);
    }
    for (Queue& queue : queues_) std::ranges::sort(queue.waiting, std::greater{});
  }

  bool is_done() const { return unplaced_ == 0 && homeless_.empty() && fates.all_settled(); }

  void see(const Sight& sight) override {
    for (std::size_t stratum = 0; stratum < queues_.size() && sight.admitted != 0; ++stratum) {
      Queue& queue = queues_[stratum];
      if (queue.waiting.empty()) continue;
      const Volume before =
          std::exchange(queue.passed, queue.passed + tracker_.volume(stratum, sight));
      for (; !queue.waiting.empty() && queue.waiting.back().first < queue.passed;
           queue.waiting.pop_back()) {
        due_.push_back(find_step(queue.waiting.back().second,
                                 static_cast<std::uint64_t>(queue.waiting.back().first - before),
                                 sight));
      }
    }
    unsigned followed = 0;
    if (!due_.empty()) std::ranges::sort(due_, {}, &Due::before_step);
    for (const Due& due : due_) {
      fates.follow(sight, std::exchange(followed, due.before_step), due.before_step);
      land(due, sight);
    }
    due_.clear();
    fates.follow(sight, followed, sight.passage.steps);
  }

  void served(const trace::Access& access, Resident* /*owner*/) override { fates.served(access); }
  void discarded(PhysicalAddress start, std::uint64_t size) override {
    fates.discarded(start, size);
  }
  void upset(Strand& strand) override { fates.upset(strand); }
  void exiting(Strand& strand) override { fates.exiting(strand); }
  void checkpoint() override { fates.checkpoint(); }

  /// A flip in memory that has not been touched yet strikes as soon as there is RAM behind that.
  void resumed(Strand& strand) override {
    fates.resumed(strand);
    for (auto entry = homeless_.begin(); entry != homeless_.end();) {
      const Resident& resident = *entry->first.first;
      if (tracker_.is_bound(resident, entry->first.second)) {
        std::erase_if(entry->second,
                      [&](std::size_t fault) { return lodge(fault, resident, tracker_.now()); });
      }
      const bool over = entry->second.empty() || tracker_.resident_of(resident.space) != &resident;
      entry = over ? homeless_.erase(entry) : std::next(entry);
    }
  }

  Fates fates;

 private:
  struct Queue {
    std::vector<std::pair<Volume, std::size_t>> waiting;  ///< The next is last.
    Volume passed = 0;
  };
  struct Due {
    std::size_t fault = 0;
    unsigned step = 0;
    unsigned before_step = 0;  ///< A result is hit after its step.
    std::uint64_t bit = 0;
  };

  std::size_t stratum_of(std::size_t fault) const {
    return experiments_[fault]->draw.stratum - sampler_.strata.data();
  }

  Due find_step(std::size_t fault, std::uint64_t bit, const Sight& sight) {
    const bool after = experiments_[fault]->draw.stratum->kind == Stratum::Kind::result;
    for (unsigned step = 0;; ++step) {
      const std::uint64_t bits =
          sight.admits(step)
              ? tracker_.bits_at(stratum_of(fault), sight.passage.block.steps.at(step))
              : 0;
      if (bit < bits) return {fault, step, step + (after ? 1 : 0), bit};
      bit -= bits;
    }
  }

  void land(const Due& due, const Sight& sight) {
    --unplaced_;
    Experiment& experiment = *experiments_[due.fault];
    Draw& draw = experiment.draw;
    inject::Random random = sampler_.random_for(experiment.result.number);
    random.discard(1);  // That chose the replica.
    if (draw.stratum->kind == Stratum::Kind::result) {
      sampler_.set_result(experiment, tracker_, sight, due.step, due.bit, random);
      return watch(due.fault, &sight.strand);
    }

    const Moment moment = tracker_.moment(sight.strand, sight.passage.start + due.step,
                                          sight.passage.block.steps[due.step].address);
    sampler_.set_time(experiment, moment);
    if (!draw.stratum->is_memory()) {
      place_in_register(draw, due.bit, random);
      sampler_.set_register(experiment, *sight.strand.resident->layout);
      if (cell_of(*draw.reg, 0) == trace::cell::kInstructionPointer)
        return fates.settle(due.fault, moment);
      return watch(due.fault, &sight.strand);
    }
    const auto [resident, byte] = tracker_.pick(stratum_of(due.fault), random);
    place_in_bytes(draw, byte.value * CHAR_BIT + due.bit % CHAR_BIT, random);
    const VirtualAddress address{draw.byte};
    set_memory(experiment, *resident->layout,
               tracker_.holder_of(*resident, address, moment.instruction), address);
    if (!lodge(due.fault, *resident, moment.tick))
      homeless_[{resident, process::chunk_around(address).start}].push_back(due.fault);
  }

  bool lodge(std::size_t fault, const Resident& resident, Tick tick) {
    auto& [draw, result, kinship] = *experiments_[fault];
    draw.place = result.physical = tracker_.translate(resident, result.address.value());
    draw.tick = tick;
    if (draw.place) watch(fault, nullptr);
    return draw.place.has_value();
  }

  void watch(std::size_t fault, const Strand* strand) {
    Draw& draw = experiments_[fault]->draw;
    for (const unsigned bit : draw.bits) {
      const trace::cell::Number cell =
          draw.reg ? cell_of(*draw.reg, bit).value_or(kNoCell) : kNoCell;
      if (draw.pattern.kind == Pattern::Kind::stuck) {
        if (draw.place)
          draw.defect =
              trace::StuckBit{*draw.place + bit / CHAR_BIT, bit % CHAR_BIT, draw.pattern.value};
        if (cell != kNoCell && holds_stuck_bits(cell))
          draw.defect = trace::StuckBit{cell, bit % CHAR_BIT, draw.pattern.value};
      }
      if (!draw.pattern.is_flip()) continue;
      if (cell != kNoCell) fates.watch(fault, *strand, cell);
      if (draw.place) fates.watch(fault, *draw.place + bit / CHAR_BIT);
    }
  }

  TracedSampler& sampler_;
  Tracker& tracker_;
  std::span<Experiment*> experiments_;
  std::vector<Queue> queues_;  ///< By stratum.
  std::size_t unplaced_;
  std::vector<Due> due_;
  /// By address space and chunk.
  std::map<std::pair<std::shared_ptr<Resident>, VirtualAddress>, std::vector<std::size_t>>
      homeless_;
};

void TracedSampler::plan_sample(std::span<Experiment*> experiments, Manner manner) {
  constexpr Tick kBetweenLooks = 10'000'000;
  Tracker tracker = make_tracker();
  Sampling sampling{*this, tracker, experiments};
  tracker.run(sampling, [&](Tracer& tracer) {
    while (!sampling.is_done() && tracer.run_to(tracker.now() + kBetweenLooks)) continue;
  });

  for (std::size_t fault = 0; fault < experiments.size(); ++fault) {
    auto& [draw, result, kinship] = *experiments[fault];
    const Fate& fate = sampling.fates[fault];
    if (fate.use) result.reader = *fate.use->own_code;
    if (!draw.reg && !draw.place) {
      result.basis = Basis::unread;
      result.detail = "that address never had memory behind it";
    } else if (manner.prunes && pattern.is_flip() && (draw.place || cell_of(*draw.reg, 0))) {
      manner.reliable ? prune_for_pair(result, fate) : prune_alone(*experiments[fault], fate);
    }
    set_point(draw);
  }
}

}  // namespace twinvm::experiment
