#include "engine/machine/solo.h"

#include <utility>

namespace twinvm {
namespace {

/// A deadline that has only moved on is left to pass, as it may move at every exit.
bool misses(const Wakeup& watched, const Wakeup& wanted) {
  return wanted.deadline < watched.deadline || wanted.interests != watched.interests;
}

}  // namespace

Solo::Solo(Replica& replica, Host& host, std::deque<Worker>& workers, Disturbance& disturbance,
           std::function<void()> on_end)
    : replica_(replica),
      platform_(replica.platform()),
      host_(host),
      workers_(workers),
      disturbance_(disturbance),
      on_end_(std::move(on_end)),
      cpus_(replica.hardware().cpu_count()),
      attention_(platform_, host) {
  replica_.connect(host_);
  for (unsigned cpu = 0; cpu < cpus_.size(); ++cpu) {
    workers_[cpu].pin(std::nullopt);
    jobs_.push_back(workers_[cpu].start([this, cpu] { serve(cpu); }));
  }
}

Solo::~Solo() {
  ask_to_stop();
  for (const auto& job : jobs_) job.wait();
}

void Solo::stop() {
  ask_to_stop();
  auto jobs = std::exchange(jobs_, {});
  join(jobs);
}

void Solo::ask_to_stop() {
  const Lock lock{mutex_};
  stopping_ = true;
  for (unsigned cpu = 0; cpu < cpus_.size(); ++cpu) rouse(cpu);
}

void Solo::serve(unsigned cpu) {
  cpu::Vcpu& vcpu = replica_.hardware().vcpu(cpu);
  try {
    Lock lock{mutex_};
    while (!stopping_ && !platform_.outcome() && !poisoned()) step(cpu, lock);
    vcpu.stop_when_interruptible(false);
    while (!platform_.outcome() && !vcpu.settle()) platform_.handle(cpu, vcpu.run());
    if (!platform_.outcome() && !poisoned()) return;
  } catch (...) {
    ask_to_stop();
    on_end_();
    throw;
  }
  ask_to_stop();
  on_end_();
}

void Solo::step(unsigned cpu, Lock& lock) {
  if (next_strike(cpu) <= Clock::now()) disturbance_.strike(Role::leader, replica_, cpu);
  if (poisoned()) return;
  if (attention_.due()) platform_.attend();
  const bool busy = !platform_.outcome() && platform_.prepare(cpu);
  if (platform_.outcome()) return;
  cpus_[cpu].told = platform_.has_pending(cpu);
  tell_others(cpu);
  if (busy) {
    run(cpu, lock);
  } else {
    idle(cpu, lock);
  }
}

void Solo::run(unsigned cpu, Lock& lock) {
  // A wakeup that stays due, or work that the guest cannot take yet, must not starve the guest.
  constexpr Duration kLeastRun = 100us;
  constexpr Duration kRetry = 1ms;

  cpu::Vcpu& vcpu = replica_.hardware().vcpu(cpu);
  const Instant now = Clock::now();
  Instant until = next_strike(cpu);
  if (!watched_) until = std::min(until, attention_.next_look(now + kLeastRun));
  if (const Instant lease = host_.own_time(platform_.lease_end()); lease > now) {
    until = std::min(until, lease);
  } else {
    platform_.limit_lease(0);
  }
  if (cpus_[cpu].told) until = std::min(until, now + kRetry);
  workers_[cpu].alarm().set(until);
  vcpu.stop_when_interruptible(cpus_[cpu].told && !vcpu.interrupts_enabled());

  cpus_[cpu].state = Cpu::State::running;
  lock.unlock();
  const cpu::Exit exit = vcpu.run();
  lock.lock();
  cpus_[cpu].state = Cpu::State::serving;
  if (!kicked(exit) && !platform_.outcome()) {
    platform_.handle(cpu, exit);
  }
}

void Solo::idle(unsigned cpu, Lock& lock) {
  if (watched_) {
    if (next_strike(cpu) != kNever) host_.interrupt_wait();  // That now falls to the watcher.
    cpus_[cpu].state = Cpu::State::sleeping;
    roused_.wait(lock, [&] { return cpus_[cpu].state != Cpu::State::sleeping; });
    return;
  }
  const Wakeup wakeup = platform_.wakeup();
  watched_ = wakeup;
  cpus_[cpu].state = Cpu::State::watching;
  const Instant limit = next_strike(cpu);
  lock.unlock();
  const bool due = host_.wait(wakeup, limit);
  lock.lock();
  cpus_[cpu].state = Cpu::State::serving;
  watched_.reset();
  if (due && !platform_.outcome()) platform_.attend();
}

/// Faults go to a processor that has something to run, if any has.
Instant Solo::next_strike(unsigned cpu) {
  for (unsigned other = 0; other < cpus_.size() && !platform_.busy(cpu); ++other) {
    if (platform_.busy(other)) return kNever;
  }
  return disturbance_.next_strike(Role::leader);
}

void Solo::tell_others(unsigned cpu) {
  for (unsigned other = 0; other < cpus_.size(); ++other) {
    if (other == cpu) continue;
    const bool pending = platform_.has_pending(other);
    const bool news = pending && !std::exchange(cpus_[other].told, pending);
    const bool watching = cpus_[other].state == Cpu::State::watching;
    if (news || (watching && misses(*watched_, platform_.wakeup()))) rouse(other);
  }
}

void Solo::rouse(unsigned cpu) {
  switch (std::exchange(cpus_[cpu].state, Cpu::State::serving)) {
    case Cpu::State::serving: break;
    case Cpu::State::running: workers_[cpu].alarm().kick(); break;
    case Cpu::State::watching: host_.interrupt_wait(); break;
    case Cpu::State::sleeping: roused_.notify_all(); break;
  }
}

}  // namespace twinvm
