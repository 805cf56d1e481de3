#include "tools/experiment/lone_trial.h"

#include <algorithm>
#include <bit>

#include "base/usage.h"
#include "engine/checkpoint/capture.h"
#include "engine/rendezvous/target_finder.h"
#include "tools/experiment/lab.h"

namespace twinvm::experiment {
namespace {

/// A guest hangs if it takes this many times as long as the whole golden run, and this much more.
constexpr int kHangFactor = 4;
constexpr Duration kHangSlack = 50ms;
/// Off the script, a guest that runs this long without an exit gets what its timers owe it.
constexpr Duration kLongestWithoutTick = 20ms;
constexpr Duration kTimePerExit = 20us;

/// A register that was hit and is dead must not keep the probe from trapping. The first term is
/// what tells the turns of a loop apart, so that one stays.
void overlook(const inject::Place& place, std::vector<Term>& terms) {
  const auto* reg = std::get_if<inject::Register>(&place);
  if (reg == nullptr || terms.empty()) return;
  const auto about_it = [&](const Term& term) {
    return term.kind == Term::Kind::general && term.where == reg->index;
  };
  terms.erase(std::remove_if(terms.begin() + 1, terms.end(), about_it), terms.end());
}

std::string first_difference(const Output& golden, const Output& faulty) {
  for (const auto& [name, pieces] : golden.written) {
    const auto other = faulty.written.find(name);
    if (other == faulty.written.end()) return fmt::format("{} is missing", name);
    if (other->second != pieces) return fmt::format("{} differs", name);
  }
  for (const auto& [name, pieces] : faulty.written) {
    if (!golden.written.contains(name)) return fmt::format("{} was written too", name);
  }
  return fmt::format("the exit status is {}", faulty.exit_status);
}

}  // namespace

LoneTrial::LoneTrial(const Golden::Contents& golden, Replica& replica, cpu::Alarm& alarm,
                     Strike& strike, unsigned patience)
    : Runner(replica, Role::leader, alarm, strike),
      golden_(golden),
      strike_(strike),
      patience_(patience),
      sums_(replica.memory()) {
  sums_.watch();
}

void LoneTrial::go_to(Draw& draw, const Point& point, const Image& image) {
  draw.position = point.position;
  if (!draw.tick) return restore(replica(), sums_, image);
  if (!tracer_) tracer_.emplace(golden_, static_cast<Runner&>(*this), sums_);
  tracer_->start(point, image);
  if (!tracer_->run_to(*draw.tick, draw.early))
    fail("the golden run ends before instruction {}", *draw.tick);
  draw.position = tracer_->position();
}

void LoneTrial::land() {
  disturb();
  strike_.own_up();
}

void LoneTrial::run_experiment(const Draw& draw, Result& result) {
  player_.emplace(static_cast<Runner&>(*this), sums_, pool_,
                  stage_.emplace(golden_, draw, replica()));
  stray_.reset();
  unsought_ = {};
  land();
  // With a defect the guest is slow, and its instructions are counted instead.
  const int factor = kHangFactor * (draw.defect.index() != 0 ? Lab::kDefectSlowdown : 1);
  looked_ = thread_cpu_time();
  time_limit_ = looked_ + factor * golden_.timeline.back() + kHangSlack * patience_;
  try {
    result.rejoined = follow_script(draw);
    if (result.rejoined) return;
    improvise();
    conclude(result);
  } catch (const Hang& hang) {
    result.verdict = Verdict::hang;
    result.detail = hang.reason;
  }
}

cpu::Exit LoneTrial::run(Instant until) {
  constexpr Duration kSlice = 10ms;
  for (;;) {
    // A virtual host can stall for a long time and count that as ours, which is no hang.
    const Duration now = thread_cpu_time();
    time_limit_ +=
        std::max<Duration>(now - std::exchange(looked_, now) - 2 * kSlice * patience_, 0s);
    if (now >= time_limit_ || strike_.overran())
      throw Hang{fmt::format("it was still running at {:#x}", replica().vcpu().regs().rip)};
    const Instant end = Clock::now() + std::min(time_limit_ - now, kSlice);
    cpu::Exit exit = Runner::run(std::min(until, end));
    if (!kicked(exit) || Clock::now() < end || Clock::now() >= until) return exit;
  }
}

/// Goes on until the guest ends or leaves the script. True if it has rejoined the golden run.
bool LoneTrial::follow_script(const Draw& draw) {
  unsigned checkpoints = 0;
  for (const Record* record = nullptr; (record = stage_->next()) != nullptr;) {
    const auto* checkpoint = std::get_if<Record::Checkpoint>(&record->body);
    if (replica().platform().outcome()) break;
    if (std::holds_alternative<Record::Exit>(record->body)) {
      play_exit(*record);
    } else if (checkpoint != nullptr) {
      // A run that has not rejoined soon seldom will, so it is looked at less and less often.
      const bool look = draw.can_rejoin() && !stage_->device_fault_is_due() &&
                        stage_->output_is_golden() && std::has_single_bit(++checkpoints);
      stage_->advance();
      const bool needed = stage_->next() != nullptr && !stage_->next()->runs_guest() &&
                          !stage_->next()->is_checkpoint();
      unsought_ += record->leader_time;
      const bool there = !checkpoint->target || ((look || needed) && reach(draw, *record));
      if (there && look && has_rejoined(*checkpoint)) return true;
      if (!there && needed) stage_->leave_script();
    } else {
      try {
        player_->step();
      } catch (const Divergence&) {
        stage_->leave_script();
      }
    }
  }
  return false;
}

bool LoneTrial::reach(const Draw& draw, const Record& record) {
  Target target = *std::get<Record::Checkpoint>(record.body).target;
  if (stray_ || !replica().turn()) return false;
  if (draw.reg) overlook(*draw.reg, target.terms);
  // A probe can make a loop many times slower, which is not the guest's doing. So the guest is
  // charged what the golden run took at most, and the TargetFinder's own budget ends the search.
  const Duration before = thread_cpu_time();
  const Duration limit = std::exchange(time_limit_, before + 24h);
  const Duration due = unsought_;
  bool reached = true;
  try {
    TargetFinder{*this, target, {unsought_, patience_}, stray_}.approach();
    unsought_ = {};
  } catch (const Divergence&) {
    reached = false;
  }
  time_limit_ = limit + std::max<Duration>(thread_cpu_time() - before - due, 0s);
  return reached;
}

bool LoneTrial::has_rejoined(const Record::Checkpoint& checkpoint) {
  return replica().settle() && sums_.digest() == checkpoint.digest &&
         replica().save().checksum() == checkpoint.state_sum;
}

void LoneTrial::play_exit(const Record& record) {
  if (!replica().turn()) return stage_->leave_script();
  cpu::Exit exit = std::exchange(stray_, std::nullopt).value_or(cpu::Kicked{});
  const Instant patience_ends =
      Clock::now() +
      (kHangFactor * (unsought_ + record.leader_time) + kLongestWithoutTick) * patience_;
  while (kicked(exit)) {
    // It may be waiting for a tick, or for another thread, that the script has no place for.
    const bool could_wait =
        replica().contended() || replica().platform().wakeup().deadline != kNever;
    if (could_wait && Clock::now() >= patience_ends) return stage_->leave_script();
    exit = run(could_wait ? patience_ends : kNever);
  }
  unsought_ = {};
  player_->end_stretch(exit);
}

/// Runs the guest to its end on the Improviser's time, which only exits and waits move on.
void LoneTrial::improvise() {
  constexpr unsigned kMostFruitlessWaits = 1000;
  const Platform& platform = replica().platform();
  if (platform.outcome()) return;
  stage_->leave_script();
  Improviser& world = stage_->improviser();
  if (stray_) replica().handle(*stray_);
  for (unsigned waits = 0; !platform.outcome();) {
    if (!replica().turn()) {
      const Wakeup wakeup = platform.wakeup();
      const bool hopeless = wakeup.deadline == kNever && wakeup.interests.empty();
      if (hopeless || ++waits > kMostFruitlessWaits) throw Hang{"it waits for ever"};
    } else if (const cpu::Exit exit = run(Clock::now() + kLongestWithoutTick * patience_);
               !kicked(exit)) {
      waits = 0;
      replica().handle(exit);
      world.wait_until(world.now() + kTimePerExit);
      if (platform.outcome() || platform.wakeup().deadline > world.now()) continue;
    }
    const Instant deadline = platform.wakeup().deadline;
    // Only a guest with nothing to run sleeps through to a deadline that is far away.
    const Instant limit = replica().turn() ? world.now() + kLongestWithoutTick : kNever;
    if (deadline != kNever) world.wait_until(std::min(deadline, limit));
    replica().attend();
  }
}

void LoneTrial::conclude(Result& result) {
  const Outcome& outcome = replica().platform().outcome().value();
  result.output = stage_->other_output(outcome.exit_status);
  if (!result.output) return;
  if (outcome.exit_status == 0 || outcome.exit_status == golden_.output.exit_status) {
    result.verdict = Verdict::sdc;
    result.detail = first_difference(golden_.output, *result.output);
    return;
  }
  result.verdict = Verdict::crash;
  result.detection = Clock::now() - strike_.landed_at();
  result.detail = outcome.message.empty()
                      ? fmt::format("the exit status is {}", outcome.exit_status)
                      : outcome.message;
}

}  // namespace twinvm::experiment
