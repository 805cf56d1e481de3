// How a Machine makes its pair, changes it and lets go of it.

#include "base/cores.h"
#include "engine/lockstep/pair.h"
#include "engine/machine/machine.h"

namespace twinvm {

std::unique_ptr<Pair> Machine::make_pair(Mode mode) {
  const bool checks = mode == Mode::reliable;
  ++era_;
  caretaker_.drop_mirror();
  if (telemetry_.statistics().cores_drained != 0) cores_ = usable_cores();
  if (checks && cores_.size() < settings_.replicas && !std::exchange(warned_of_sharing_, true)) {
    say(cores_.size() == 1
            ? "only one core is available, so the replicas take turns on it: passing faults are "
              "still caught, but a defect of that core could hit both alike and go unseen"
            : "only two cores are available, so two of the three replicas share one: that is "
              "slower, and a defect of that core could win the vote");
  }
  const bool fed = settings_.feed != nullptr && !settings_.feed->has_run_out();
  Pair::Parts parts{system_, guest_, host_, health_, disturbance_, leader_};
  for (unsigned i = 0; i < settings_.replicas; ++i) parts.workers.push_back(&workers_[i]);
  return std::make_unique<Pair>(
      parts,
      Pair::Settings{
          settings_.interval, settings_.patience, cores_, settings_.historian, settings_.scrub_rate,
          true, std::bind_front(&Machine::serve_at_commit, this), settings_.speedups.waypoints,
          settings_.speedups.lending ? std::optional{settings_.most_staged} : std::nullopt, checks,
          settings_.outlet, fed ? settings_.feed : nullptr});
}

void Machine::form(std::unique_ptr<Pair> pair) {
  pair->form();
  change([&] { pair_ = std::move(pair); });
}

void Machine::unpair() {
  std::unique_ptr<Pair> old;
  change([&] {
    old = std::move(pair_);
    releasing_ = false;
  });
}

/// Whether the pair is to start or stop checking and keep its log, or is of no more use.
bool Machine::wants_refit() const {
  if (!pair_ || releasing_) return false;
  const bool reliable = status_.wanted_mode == Mode::reliable;
  return pair_->checks() ? !reliable && wants_log_ : reliable || !wants_log_;
}

void Machine::refit(Lock& lock) {
  if (!wants_pair()) {
    retired_ = std::move(pair_);
    return;
  }
  const Mode mode = status_.wanted_mode;
  status_.switching = true;
  lock.unlock();
  switch_began_ = Clock::now();
  announce_request(mode);
  pair_->set_checks(mode == Mode::reliable);
  announce_switch(mode);
  lock.lock();
}

/// Ends the switch that a pair began by letting its leader go.
void Machine::bury_retired() {
  if (status().mode == Mode::reliable) announce_switch(Mode::performance);
  retired_.reset();
}

void Machine::announce_request(Mode mode) {
  telemetry_.emit({Event::Kind::switch_requested, {{"mode", std::string{name_of(mode)}}}});
}

void Machine::announce_switch(Mode mode) {
  const Duration pause = Clock::now() - switch_began_.value();
  telemetry_.count([&](Statistics& all) {
    ++all.mode_switches;
    all.switch_pause.add(pause);
  });
  telemetry_.emit({Event::Kind::mode_switch,
                   {{"mode", std::string{name_of(mode)}}, {"pause_ms", to_seconds(pause) * 1e3}}});
  change([&] {
    status_.mode = mode;
    status_.switching = false;
  });
}

}  // namespace twinvm
