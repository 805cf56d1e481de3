#include "engine/machine/machine.h"

#include "base/cores.h"
#include "base/finally.h"
#include "engine/lockstep/pair.h"
#include "engine/lockstep/relay.h"
#include "engine/machine/solo.h"

namespace twinvm {

Machine::Machine(const cpu::System& system, Guest& guest, Host& host, ras::Health& health,
                 Disturbance& disturbance, const Settings& settings)
    : system_(system),
      guest_(guest),
      host_(host),
      health_(health),
      telemetry_(health.telemetry()),
      disturbance_(disturbance),
      settings_(settings),
      cores_(usable_cores()),
      self_test_(settings.self_test
                     ? std::make_optional<SelfTest>(system, cores_, settings.patience)
                     : std::nullopt),
      leader_(system, guest),
      caretaker_(leader_, health, settings.mirror, settings.scrub_rate),
      workers_(std::max(guest.shape().cpus, settings.replicas)),
      status_{settings.mode, settings.mode, false, settings.paused} {
  host_.listen([this] { nudge(); });
}

Machine::~Machine() { host_.listen({}); }

Outcome Machine::run() {
  const Finally turn_away{[this] {
    const Lock lock{mutex_};
    ended_ = true;
    visits_.clear();
  }};
  load();
  if (settings_.prelude) {
    std::optional<Outcome> outcome;
    workers_[0].start([&] { outcome = settings_.prelude(leader_, workers_[0]); }).get();
    if (!outcome) outcome = leader_.platform().outcome();
    if (outcome) return *outcome;
  }
  if (Lock lock{mutex_}; settings_.mode == Mode::reliable || wants_log_) {
    lock.unlock();
    form(make_pair(settings_.mode));
  }
  if (self_test_) self_test_->check();
  disturbance_.begin(leader_);

  for (;;) {
    if (const auto& outcome = leader_.platform().outcome()) return *outcome;
    rest();
    if (const Lock lock{mutex_}; end_) return *end_;
    if (!pair_) {
      run_solo();
    } else if (const std::optional<Outcome> death = run_pair()) {
      return *death;
    }
  }
}

void Machine::load() {
  leader_.connect(host_);
  workers_[0]
      .start([this] { settings_.load ? settings_.load(leader_) : leader_.platform().load(); })
      .get();
}

void Machine::run_solo() {
  leader_.connect(host_);
  leader_.platform().set_repeatable(false);
  Solo solo{leader_, host_, workers_, disturbance_,
            [this] { change([this] { engine_stopped_ = true; }); }};
  if (retired_) {
    bury_retired();
    const Lock held = solo.hold();
    leader_.memory().set_logging(false);
    ++era_;
  }

  // The host may tell of a lost page on a thread that runs no processor.
  constexpr Duration kLookForPoison = 1s;
  const Duration period = !settings_.mirror                     ? kLookForPoison
                          : settings_.interval == kAutoInterval ? kUsualInterval
                                                                : settings_.interval;
  Lock lock{mutex_};
  const auto wanted = [this] { return engine_stopped_ || wants_rest() || wants_pair(); };
  while (!changed_.wait_for(lock, period, wanted)) {
    if (settings_.mirror || leader_.memory().poison().pending()) break;
  }
  const bool entering = !engine_stopped_ && !wants_rest() && wants_pair();
  const Mode mode = status_.wanted_mode;
  const bool switches = status_.switching = entering && mode == Mode::reliable;
  lock.unlock();
  if (switches) announce_request(mode);
  std::unique_ptr<Pair> pair = entering ? make_pair(mode) : nullptr;
  if (pair) pair->copy_ahead([&] { return solo.hold(); });
  const Instant stopping = Clock::now();
  solo.stop();
  leader_.platform().set_repeatable(true);
  change([this] { engine_stopped_ = false; });
  if (leader_.platform().outcome()) return;
  workers_[0].start([this] { caretaker_.take_errors(workers_); }).get();
  if (!pair) return workers_[0].start([this] { caretaker_.refresh_mirror(); }).get();
  form(std::move(pair));
  switch_began_ = stopping;
  if (switches) announce_switch(mode);
}

/// Returns the guest's outcome if the pair was abandoned.
std::optional<Outcome> Machine::run_pair() {
  const Duration grace = settings_.grace * settings_.patience;
  // This thread stays free to scrub while the pair runs on.
  std::future<Ending> running = std::async(std::launch::async, [this] {
    const Finally tell{[this] { change([this] { engine_stopped_ = true; }); }};
    return pair_->run();
  });
  Lock lock{mutex_};
  while (!engine_stopped_) {
    if (signal_ && Clock::now() >= signal_->second + grace) {
      pair_->abandon_for(killer_ = signal_->first, signal_->second);
      signal_.reset();
    } else if (!releasing_ && pair_->checks() && !wants_pair()) {
      releasing_ = status_.switching = true;
      lock.unlock();
      announce_request(Mode::performance);
      pair_->request_release();
      lock.lock();
    } else if (signal_) {
      changed_.wait_until(lock, signal_->second + grace);
    } else {
      changed_.wait(lock);
    }
  }
  engine_stopped_ = false;
  lock.unlock();
  Ending ending = Ending::pause;
  try {
    ending = running.get();
  } catch (const Feed::Broken&) {
    unpair();
    load();
    form(make_pair(status().mode));
  }
  if (ending == Ending::abandoned) return Outcome{status::kSignalBase + killer_};
  if (ending == Ending::release) {
    switch_began_ = pair_->stopped_at();
    change([this] {
      retired_ = std::move(pair_);
      releasing_ = false;
    });
  }
  return std::nullopt;
}

/// Serves whatever the guest was stopped for.
void Machine::rest() {
  Lock lock{mutex_};
  for (;;) {
    if (!visits_.empty()) {
      Visit visit = std::move(visits_.front());
      visits_.pop_front();
      lock.unlock();
      serve(std::move(visit));
      lock.lock();
      continue;
    }
    if (end_) return;
    if (status_.paused != status_.wants_pause) {
      const bool paused = status_.wants_pause;
      lock.unlock();
      telemetry_.emit({paused ? Event::Kind::pause : Event::Kind::resume});
      lock.lock();
      status_.paused = paused;
    } else if (wants_log_ && !pair_ && (status_.paused || retired_)) {
      lock.unlock();
      if (retired_) bury_retired();
      form(make_pair(Mode::performance));
      lock.lock();
    } else if (status_.paused) {
      changed_.wait(lock);
    } else if (wants_refit()) {
      refit(lock);
    } else {
      if (pair_) pair_->request_pause(false);
      return;
    }
  }
}

bool Machine::wants_rest() const {
  // A pair serves a visitor without stopping, unless it is to be replaced.
  const bool visited =
      std::ranges::any_of(visits_, [this](const Visit& visit) { return !pair_ || visit.replaces; });
  return status_.wants_pause || end_ || visited || wants_refit();
}

Still Machine::still(Instant stopped) {
  return {leader_, pair_ ? &pair_->image() : caretaker_.image(), stopped, era_,
          pair_ && pair_->checks()};
}

std::optional<Still> Machine::remains() {
  if (!status().told_to_end || leader_.platform().outcome()) return std::nullopt;
  return still(Clock::now());
}

void Machine::serve(Visit visit) {
  const bool unpairs = visit.replaces && pair_;
  if (unpairs) unpair();
  if (visit.replaces) {
    ++era_;
    caretaker_.drop_mirror();
  }
  const Instant stopped = Clock::now();
  workers_[0].start([&] { visit.task(still(stopped)); }).get();
  if (unpairs) form(make_pair(status().mode));
}

/// On the follower's thread.
void Machine::serve_at_commit(Instant stopped) {
  Lock lock{mutex_};
  while (!visits_.empty() && !visits_.front().replaces && visits_.front().asked <= stopped) {
    Visit visit = std::move(visits_.front());
    visits_.pop_front();
    lock.unlock();
    visit.task(still(stopped));
    lock.lock();
  }
}

void Machine::change(const std::function<void()>& orders) {
  const Lock lock{mutex_};
  orders();
  if (pair_ && wants_rest()) pair_->request_pause(true);
  changed_.notify_all();
}

Machine::Status Machine::status() const {
  const Lock lock{mutex_};
  Status status = status_;
  status.logs = wants_log_ && pair_ && !releasing_;
  return status;
}

void Machine::request_mode(Mode mode) {
  if (settings_.historian != nullptr && mode != Mode::reliable) {
    fail("the guest is being recorded, and only reliable mode can be replayed");
  }
  change([&] { status_.wanted_mode = mode; });
}

void Machine::request_log(bool wanted) {
  change([&] { wants_log_ = wanted; });
}

void Machine::request_pause(bool paused) {
  change([&] { status_.wants_pause = paused; });
}

void Machine::request_end(Outcome outcome) {
  change([&] {
    end_ = std::move(outcome);
    status_.told_to_end = true;
  });
}

void Machine::expect_death_by(int signal) {
  change([&] { signal_ = signal_.value_or(std::pair{signal, Clock::now()}); });
}

std::future<void> Machine::visit(Visitor visitor) {
  return queue({std::packaged_task<void(const Still&)>{std::move(visitor)}});
}

std::future<void> Machine::replace(Visitor visitor) {
  return queue({std::packaged_task<void(const Still&)>{std::move(visitor)}, true});
}

std::future<void> Machine::queue(Visit visit) {
  std::future<void> done = visit.task.get_future();
  change([&] {
    if (ended_) return;
    visits_.push_back(std::move(visit));
    if (pair_) pair_->request_visit();
  });
  return done;
}

void Machine::nudge() {
  const Lock lock{mutex_};
  if (pair_) return pair_->nudge();
  for (Worker& worker : workers_) worker.alarm().kick();
  host_.interrupt_wait();
}

}  // namespace twinvm
