#include "simulation/run.h"

#include <csignal>
#include <thread>

#include "base/overloaded.h"
#include "simulation/disk.h"
#include "simulation/judge.h"
#include "simulation/plan.h"
#include "simulation/two_hosts.h"
#include "storage/replay/replay.h"

namespace twinvm::simulation {
namespace {

/// Far more than any run needs, once its faults have stopped.
constexpr Duration kLongestRun = 10min;
constexpr int kCrashed = status::kSignalBase + SIGKILL;
constexpr int kTerminated = status::kSignalBase + SIGTERM;

class Run {
 public:
  Run(Dice& dice, const Plan& plan, Marks& marks, bool verbose)
      : dice_(dice),
        plan_(plan),
        marks_(marks),
        judge_(plan, marks, verbose),
        guest_(dice, plan.faults.cpus, plan.unstable, plan.tick),
        expected_(plain_run(dice, guest_)),
        system_(dice, plan.speed),
        crashes_left_(plan.crashes) {
    system_.slowness = [&plan](unsigned core) {
      const bool now = host().now().time_since_epoch() % 400ms < 300ms;
      return now && core == Scheduler::kFirstCore + 1 ? plan.slowness : 1;
    };
  }

  /// Returns how many faults landed.
  unsigned to_the_end() {
    while (live() == kCrashed) ++marks_[disk_.crash() ? "crash: torn write" : "crash: clean"];
    return judge_.tally.landed;
  }

 private:
  /// From the start or the last durable checkpoint, until the guest ends or the host crashes.
  int live() {
    Telemetry telemetry;
    const Telemetry::Subscription listening{telemetry, std::bind_front(&Judge::observe, &judge_)};
    ras::Health health{telemetry};
    ToyWorld world{dice_, guest_, plan_.world, &expected_};
    Machine::Settings settings = plan_.machine;
    settings.load = disk_.resume(world);
    Bytes recording;
    state::Writer writer{state::sink_of(recording), state::Content::recording};
    replay::Recorder recorder{writer, {}};
    if (plan_.records) settings.historian = &recorder;
    Faults faults{dice_,
                  plan_.faults,
                  judge_.tally,
                  system_,
                  world,
                  telemetry,
                  settings.mode == Mode::reliable};
    Machine machine{system_, guest_, world, health, faults, settings};

    ended_ = false;
    Outcome outcome;
    {
      const std::jthread radiation{[&] {
        while (rest(faults.irradiate())) continue;
      }};
      const std::jthread user{[&] {
        while (rest(dice_.up_to(2 * plan_.between_orders)) && give_order(machine, world)) continue;
      }};
      outcome = run_machine(machine);
      ended_ = true;
      host().wake(this);
    }
    faults.end();
    note(telemetry.statistics());
    if (outcome.exit_status == status::kUnrecovered) return outcome.exit_status;
    world.finish(outcome.exit_status);
    if (plan_.records) {
      recorder.finish(outcome);
      writer.finish();
      replay_again(recording, world.traffic[0].output);
    }
    return outcome.exit_status;
  }

  /// False once the machine has ended.
  bool rest(Duration time) {
    if (!ended_) host().wait(this, host().now() + time);
    return !ended_;
  }

  Outcome run_machine(Machine& machine) {
    try {
      Outcome outcome = machine.run();
      const int exit_status = outcome.exit_status;
      if (signalled_ && host().now() > *signalled_ + 1s) violated("SIGTERM took over a second");
      if (exit_status != 0 && exit_status != kCrashed &&
          (!signalled_ || exit_status != kTerminated)) {
        violated(fmt::format("the guest ended with status {}", exit_status));
      }
      const bool late = signalled_ && host().now() > *signalled_ + plan_.machine.grace;
      if (exit_status == kTerminated) ++marks_[late ? "end: abandoned" : "end: signal"];
      return outcome;
    } catch (const Error& error) {
      judge_.excuse(error.what());
      return {error.exit_status()};
    }
  }

  /// False after the last.
  bool give_order(Machine& machine, ToyWorld& world) {
    if (plan_.switches && dice_.chance(0.5)) {
      machine.request_mode(dice_.chance(0.6) ? Mode::reliable : Mode::performance);
    }
    if (plan_.pauses && dice_.chance(0.3)) {
      machine.request_pause(true);
      rest(dice_.up_to(plan_.between_orders));
      machine.request_pause(false);
    }
    if (plan_.saves && dice_.chance(0.5)) {
      machine.visit([&](const Still& still) { disk_.save(still, world); }).wait();
    }
    if (crashes_left_ != 0 && dice_.chance(0.2)) {
      --crashes_left_;
      machine.request_end({kCrashed});
      return false;
    }
    if (plan_.terminates && dice_.chance(0.3)) {
      signalled_ = host().now();
      world.post({OutsideEvent::Kind::signal, SIGTERM});
      machine.expect_death_by(SIGTERM);
      return false;
    }
    return true;
  }

  void replay_again(ByteView bytes, const Bytes& output) {
    state::Reader reader{state::source_of(bytes), state::Content::recording, "the recording"};
    replay::Recording recording{reader};
    Replica replica{system_, guest_};
    cpu::Alarm alarm;
    NoDisturbance none;
    Runner runner{replica, Role::leader, alarm, none};
    Bytes printed;
    replay::Replay replay{recording, runner, 1, [&](int stream, ByteView text) {
                            if (stream == 1) state::sink_of(printed)(text);
                          }};
    replay.finish(replay::Replay::Verification::to_next);
    if (printed != output) violated("the replay printed something else");
    ++marks_["recording: replayed"];
  }

  void note(const Statistics& all) {
    marks_["follower only slow"] += all.late_arrivals;
    marks_["waypoint reached"] += all.waypoints;
    marks_["lease revoked"] += std::exchange(guest_.revocations, 0);
    marks_["checkpoint lent"] += all.lent_checkpoints;
    marks_["checkpoint given up"] += all.checkpoints_given_up;
    marks_["checkpoint at an exit"] += all.checkpoints - all.rendezvous;
    marks_["checkpoint at a rendezvous"] += all.rendezvous;
    marks_["checkpoint within a string"] += all.rendezvous_in_strings;
  }

  Dice& dice_;
  const Plan& plan_;
  Marks& marks_;
  Judge judge_;
  ToyGuest guest_;
  const std::vector<Traffic> expected_;
  ToySystem system_;
  CheckpointDisk disk_{dice_};
  unsigned crashes_left_;
  bool ended_ = false;
  std::optional<Instant> signalled_;
};

}  // namespace

Result simulate(std::uint64_t seed, Marks& marks, bool verbose) {
  Dice dice{seed};
  const Plan plan{dice};
  Scheduler scheduler{dice, plan.host};
  scheduler.deadline = scheduler.now() + kLongestRun;
  Result result;
  scheduler.run([&] {
    try {
      result.faults = plan.standby ? run_with_standby(dice, plan, marks, verbose)
                                   : Run{dice, plan, marks, verbose}.to_the_end();
    } catch (const std::exception& error) {
      violated(error.what());
    }
  });
  result.trace = checksum(bytes_of(dice.bits()), scheduler.trace);
  return result;
}

}  // namespace twinvm::simulation
