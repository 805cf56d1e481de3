#include "tools/experiment/lab.h"

#include "base/finally.h"
#include "tools/experiment/lone_trial.h"
#include "tools/experiment/pair_trial.h"

namespace twinvm::experiment {

/// A replica with all the RAM that the golden run comes to have. What a wild address finds then
/// does not depend on the experiments before.
struct FullReplica : Replica {
  explicit FullReplica(const Golden::Contents& golden) : Replica(*golden.system, *golden.guest) {
    for (const GuestMemory::Bank& bank : golden.snapshots.banks) memory().add(bank);
  }
};

struct LoneRig {
  LoneRig(const Golden::Contents& golden, Worker& worker, Strike& strike, unsigned patience)
      : replica(golden), trial(golden, replica, worker.alarm(), strike, patience) {}

  FullReplica replica;
  LoneTrial trial;
};

struct PairRig {
  PairRig(const Golden::Contents& golden, std::span<Worker, 2> workers, Strike& strike,
          const Lab::Settings& settings)
      : leader(golden), trial(golden, leader, workers, strike, settings) {}

  FullReplica leader;
  PairTrial trial;
};

struct Lab::Parts {
  Parts(const Golden::Contents& its_golden, const Sampler::Contents& its_sampler,
        Settings its_settings)
      : golden(its_golden), sampler(its_sampler), settings(std::move(its_settings)) {}

  Result describe(std::uint64_t number, const Draw& draw) const;
  void run_alone(const Draw& draw, Result& result);
  void run_paired(const Draw& draw, Result& result);

  const Golden::Contents& golden;
  const Sampler::Contents& sampler;
  const Settings settings;
  Cursor cursor{golden.recording.first()};
  Strike strike{sampler};
  std::array<Worker, 2> workers;
  std::optional<LoneRig> lone;
  std::optional<PairRig> paired;
};

Result Lab::Parts::describe(std::uint64_t number, const Draw& draw) const {
  const Point& point = golden.snapshots.points[draw.point];
  Result result{.number = number,
                .target = sampler.model.targets[number % sampler.model.targets.size()],
                .at = point.at,
                .replica = std::string{name_of(draw.role)},
                .bits = draw.bits,
                .instruction = point.instruction()};
  if (draw.stratum->is_device()) {
    result.at = golden.timeline[draw.request];
    result.place = draw.stratum->kind == Stratum::Kind::packet_drop ? "packet" : "read";
    for (std::uint64_t position = draw.request; position > point.position;) {
      if (const auto* exit = std::get_if<Record::Exit>(&golden.records[--position].body)) {
        result.instruction = VirtualAddress{exit->regs.rip};
        break;
      }
    }
  }
  if (!draw.stratum->is_device()) result.occupant = point.occupant;
  result.code = golden.symbols.label(point.areas, result.instruction);
  return result;
}

void Lab::Parts::run_alone(const Draw& draw, Result& result) {
  const Finally stop{[this] { strike.stop(); }};
  if (!lone) lone.emplace(golden, workers[0], strike, settings.patience);
  workers[0].start([&] { lone->trial.run_experiment(draw, cursor.image(), result); }).get();
}

void Lab::Parts::run_paired(const Draw& draw, Result& result) {
  {
    const Finally stop{[this] { strike.stop(); }};
    if (!paired) paired.emplace(golden, workers, strike, settings);
    paired->trial.run_experiment(draw, cursor.image(), result);
  }
  if (result.verdict > Verdict::recovered) paired.reset();
}

Lab::Lab(const Golden& golden, const Sampler& sampler, Settings settings)
    : parts_(std::make_unique<Parts>(golden.contents(), sampler.contents(), std::move(settings))) {}

Lab::~Lab() = default;

Result Lab::run(std::uint64_t number) {
  Parts& lab = *parts_;
  Draw draw = lab.sampler.draw(number);
  // A device's fault reaches both replicas alike, so a pair would do just what one replica does.
  const bool paired = lab.settings.reliable && !draw.stratum->is_device();
  if (!paired) draw.role = Role::leader;
  Result result = lab.describe(number, draw);
  lab.cursor.move(lab.golden.snapshots.points, draw.point);
  lab.strike.aim(draw, lab.cursor.image(), result);
  if (paired) {
    lab.run_paired(draw, result);
  } else {
    lab.run_alone(draw, result);
  }

  const Judge& judge = lab.settings.judge;
  if (result.verdict == Verdict::sdc && result.output && judge &&
      judge(lab.golden.output, *result.output)) {
    result.verdict = Verdict::masked;
    result.detail += ", and the judge accepts that";
  }
  return result;
}

}  // namespace twinvm::experiment
