#include "tools/experiment/lab.h"

#include "base/finally.h"
#include "tools/experiment/faulty_recording.h"
#include "tools/experiment/lone_trial.h"
#include "tools/experiment/pair_trial.h"

namespace twinvm::experiment {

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
  Parts(const Sampler& its_sampler, Settings its_settings)
      : golden(its_sampler.golden), sampler(its_sampler), settings(std::move(its_settings)) {
    if (sampler.model.is_traced() && sampler.pattern.lasts())
      settings.patience *= kDefectSlowdown / 4;
  }

  /// Takes the lone replica to the fault, and then does `work` on its thread.
  void alone(Draw& draw, const std::function<void(LoneTrial&)>& work);
  void run_paired(Draw& draw, Result& result);

  const Golden::Contents& golden;
  const Sampler& sampler;
  Settings settings;
  Cursor cursor{golden.recording.first()};
  Strike strike{sampler};
  std::array<Worker, 2> workers;
  std::optional<LoneRig> lone;
  std::optional<PairRig> paired;
};

void Lab::Parts::alone(Draw& draw, const std::function<void(LoneTrial&)>& work) {
  if (!lone) lone.emplace(golden, workers[0], strike, settings.patience);
  const auto job = [&] {
    lone->trial.go_to(draw, sampler.points()[draw.point], cursor.image());
    work(lone->trial);
  };
  workers[0].start(job).get();
}

void Lab::Parts::run_paired(Draw& draw, Result& result) {
  draw.position = sampler.points()[draw.point].position;
  if (draw.tick) alone(draw, [this](LoneTrial& trial) { cursor.detour(trial.take_point(cursor)); });
  {
    strike.aim(draw, cursor.image(), result);
    const Finally stop{[this] { strike.stop(); }};
    if (!paired) paired.emplace(golden, workers, strike, settings);
    paired->trial.run_experiment(draw, cursor.image(), result);
  }
  if (result.verdict > Verdict::recovered) paired.reset();
}

Lab::Lab(const Sampler& sampler, Settings settings)
    : parts_(std::make_unique<Parts>(sampler, std::move(settings))) {}

Lab::~Lab() = default;

const Output& Lab::golden_output() const { return parts_->golden.output; }

Result Lab::run(const Experiment& experiment) {
  Parts& lab = *parts_;
  Draw draw = experiment.draw;
  Result result = experiment.result;
  lab.cursor.move(lab.sampler.points(), draw.point);
  if (lab.settings.reliable && !draw.stratum->is_device()) {
    lab.run_paired(draw, result);
  } else {
    const Finally stop{[&] { lab.strike.stop(); }};
    lab.alone(draw, [&](LoneTrial& trial) {
      lab.strike.aim(draw, lab.cursor.image(), result);
      trial.run_experiment(draw, result);
    });
  }
  const Judge& judge = lab.settings.judge;
  if (result.verdict == Verdict::sdc && result.output && judge &&
      judge(lab.golden.output, *result.output)) {
    result.verdict = Verdict::masked;
    result.detail += ", and the judge accepts that";
  }
  return result;
}

std::uint64_t Lab::record(const Experiment& experiment, const state::Sink& sink) {
  Parts& lab = *parts_;
  Draw draw = experiment.draw;
  Result result = experiment.result;
  if (!draw.pattern.is_flip() || draw.stratum->is_device() || lab.golden.guest->booted()) {
    fail("--gdb takes a flip in a program's registers, memory or results, and no other fault");
  }
  lab.cursor.move(lab.sampler.points(), draw.point);
  lab.alone(draw, [&](LoneTrial& trial) {
    lab.strike.aim(draw, lab.cursor.image(), result);
    trial.land();
    lab.lone->replica.platform().upgrade();
  });
  record_faulty_run(lab.golden, draw.position, lab.lone->replica, lab.workers, lab.settings, sink);
  return draw.position;
}

}  // namespace twinvm::experiment
