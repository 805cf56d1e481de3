#include "engine/lockstep/pair.h"

#include "base/error.h"
#include "engine/lockstep/follower.h"
#include "engine/lockstep/leader.h"

namespace twinvm {

Pair::Pair(const Parts& parts, Settings settings)
    : disturbance_(parts.disturbance),
      shared_(parts.host, parts.health, settings.interval, settings.patience,
              settings.cores.size() >= parts.workers.size()),
      placement_(std::move(settings.cores), shared_),
      recovery_(shared_, placement_, settings.referees) {
  shared_.historian = settings.historian;
  shared_.checks = settings.checks;
  shared_.outlet = settings.outlet;
  shared_.pace.may_have_standby = settings.outlet != nullptr;
  shared_.feed = settings.feed;
  shared_.visitor = std::move(settings.visitor);
  shared_.booted = parts.guest.booted();
  // A kernel's timer makes a checkpoint every few milliseconds.
  shared_.waypoints = settings.waypoints && !shared_.booted;
  shared_.lends_beyond = settings.lends_beyond;
  const Scrubber::Store store{shared_.image, shared_.image_mutex, parts.health,
                              settings.scrub_rate};
  for (Worker* worker : parts.workers) {
    const auto role = static_cast<Role>(shared_.sides.size());
    const bool leads = role == Role::leader;
    Replica& replica = leads ? parts.leader : own_replicas_.emplace_back(parts.system, parts.guest);
    Side& side =
        shared_.sides.emplace_back(replica, role, *worker, disturbance_, shared_.phases, store);
    if (!leads) side.sums.watch();
  }
}

Pair::~Pair() {
  disturbance_.expose({});
  set_mirrored(false);
}

void Pair::set_mirrored(bool mirrored) {
  for (Side& side : shared_.sides) side.replica().memory().poison().set_mirrored(mirrored);
}

void Pair::share_banks() {
  for (const GuestMemory::Bank& bank : shared_.side(Role::leader).replica().memory().banks()) {
    for (Replica& copy : own_replicas_) copy.memory().add(bank);
  }
}

/// Brings those that have stood idle to the checkpoint.
void Pair::wake_followers() {
  share_banks();
  shared_.on_each([this](Side& side) {
    if (side.role() != Role::leader) restore(side.replica(), side.sums, shared_.image);
  });
}

void Pair::set_checks(bool checks) {
  if (!shared_.checks) wake_followers();
  recovery_.scrub();
  shared_.checks = checks;
  for (std::atomic<Instant>& since : shared_.mortal_since) since = kNever;
}

/// The leader's pages that are still to be copied.
PageSet Pair::take_changes() {
  share_banks();
  return shared_.side(Role::leader).sums.watch() |= std::exchange(torn_, {});
}

std::size_t Pair::copy_pages(const PageSet& pages) {
  Side& leader = shared_.side(Role::leader);
  std::size_t count = 0;
  leader.sums.update(pages, [&](PageNumber number, Checksum sum) {
    StoredPage page = shared_.pool.store(number, sum, leader.replica().memory().page(number));
    for (Side& side : shared_.sides) {
      if (&side == &leader || !shared_.checks || side.sums.put(number, sum, page.bytes())) continue;
      leader.sums.set(number, side.sums.sum(number));
      torn_.insert(number);
    }
    page.sum = leader.sums.sum(number);
    shared_.image.put(std::move(page));
    ++count;
  });
  return count;
}

void Pair::copy_ahead(const std::function<std::unique_lock<std::mutex>()>& hold) {
  constexpr unsigned kMostRounds = 6;
  constexpr std::size_t kFewPages = 512;
  std::size_t before = SIZE_MAX;
  for (unsigned round = 0; round < kMostRounds; ++round) {
    auto lock = hold();
    if (shared_.side(Role::leader).replica().platform().outcome()) return;
    const PageSet pages = take_changes();
    lock.unlock();
    const std::size_t copied = copy_pages(pages);
    if (copied <= kFewPages || copied >= std::exchange(before, copied)) return;
  }
}

void Pair::form() {
  placement_.pin();
  shared_.on_each(
      [this](Side& side) {
        Replica& leader = side.replica();
        if (shared_.feed == nullptr) leader.schedule();
        copy_pages(take_changes());
        copy_pages(std::exchange(torn_, {}));
        if (torn_.next_present(0) < leader.memory().page_count()) {
          throw Error{"the guest's memory was damaged as it was copied", status::kUnrecovered};
        }
        // KVM does not take back all that it gives out: on AMD it cuts the unused SYSENTER
        // registers to 32 bits. The leader must lose the same as the follower is about to.
        for (cpu::Vcpu* cpu : leader.hardware().cpus()) cpu->restore(cpu->save());
        const ReplicaState state = leader.save();
        shared_.image.commit({state}, state.checksum(), 0);
        if (shared_.checks) Follower::note_mortality(shared_, leader.platform());
      },
      1);
  shared_.on_each([this](Side& side) {
    if (side.role() != Role::leader && shared_.checks)
      restore(side.replica(), side.sums, shared_.image, {});
  });
  set_mirrored(true);
  if (shared_.historian != nullptr) shared_.historian->begin(shared_.image);
  if (shared_.outlet != nullptr) shared_.outlet->break_off();
  disturbance_.expose([this](PageNumber page) { return shared_.image.storage(page); });
}

void Pair::rebase(const Image& image) {
  placement_.pin();
  Image& own = shared_.image;
  for (PageNumber number = 0; number < std::max(own.page_count(), image.page_count()); ++number) {
    const StoredPage& page = image.page(number);
    if (own.page(number).sum != page.sum)
      own.put(shared_.pool.store(number, page.sum, page.bytes()));
  }
  const std::uint64_t position = shared_.log.matched();
  own.commit({image.newest().state}, image.newest().state_sum, position);
  // Older generations lead to another past.
  own.forget_before(position + 1);
  shared_.log.forget_before(position);
  share_banks();
  shared_.on_each([&own](Side& side) {
    restore(side.replica(), side.sums, own);
    side.sums.watch();
  });
}

Ending Pair::replay(Script script) {
  shared_.script = std::move(script);
  shared_.goal = Shared::Goal::pause;
  return run();
}

Ending Pair::run() {
  try {
    while (shared_.phases.move(Phase::running)) {
      run_replicas();
      const bool rests = shared_.phases.now() == Phase::resting;
      const bool goes_on = rests && shared_.ending == Ending::pause;
      if (rests && (!outvoted_ || shared_.ending == Ending::release)) break;
      if (!shared_.phases.move(Phase::recovering)) break;
      if (!shared_.checks) wake_followers();
      rests ? recovery_.regroup(*outvoted_) : recovery_.recover(*finding_, outvoted_.has_value());
      if (!rests || (goes_on && shared_.goal != Shared::Goal::pause)) continue;
      shared_.phases.move(Phase::resting);
      break;
    }
  } catch (const Phases::Stop&) {
    // It was abandoned during a recovery.
  }
  if (shared_.phases.now() == Phase::abandoned) return abandon();
  if (shared_.sides.size() > 2 && shared_.checks && shared_.ending == Ending::pause)
    recovery_.bring_up_witness();
  // The older generations are given up, so that the historian can be told everything.
  if (shared_.historian != nullptr) shared_.image.forget_before(shared_.log.matched());
  shared_.log.forget_before(shared_.image.oldest().position, shared_.historian);
  return shared_.ending;
}

/// What is confirmed has had its effects, so the history reaches that far.
Ending Pair::abandon() {
  shared_.host.retract();
  if (Historian* historian = shared_.historian) {
    shared_.log.rewind(shared_.log.matched(), shared_.script);
    shared_.log.forget_before(shared_.log.matched(), historian);
    for (const Record& record : shared_.script) historian->append(record);
  }
  return Ending::abandoned;
}

void Pair::run_replicas() {
  const std::uint64_t position = shared_.log.matched();
  const bool three = shared_.sides.size() > 2 && shared_.checks;
  shared_.unverified_work = 0;
  shared_.image_bytes = shared_.image.stored_bytes();
  shared_.log.set_readers(Role::follower, three ? position : Log::kNowhere);
  finding_ = outvoted_ = std::nullopt;
  leading_ = start(shared_.side(Role::leader), [this] {
    Leader{shared_.side(Role::leader), shared_}.run();
    stopped_at_ = Clock::now();
  });
  std::vector<std::future<void>> jobs;
  jobs.push_back(start(shared_.side(Role::follower), [=, this] { follow(position); }));
  if (three) {
    jobs.push_back(start(shared_.side(Role::witness), [=, this] { witness(position); }));
    jobs.back().wait();
    if (following_again_.valid()) jobs.push_back(std::move(following_again_));
  }
  leading_.wait();
  join(jobs);
  leading_.get();
}

std::future<void> Pair::start(Side& side, std::function<void()> job) {
  return side.worker.start([this, job = std::move(job)] {
    try {
      job();
    } catch (const Phases::Stop&) {
      // Another thread has the reason.
    } catch (const Divergence& divergence) {
      dispute({divergence, Role::leader});
    } catch (...) {
      shared_.enter(Phase::abandoned);
      throw;
    }
  });
}

void Pair::follow(std::uint64_t position) {
  Follower follower{shared_.side(Role::follower), shared_, position};
  try {
    follower.run();
  } catch (const Divergence& divergence) {
    dispute({divergence, Role::follower, follower.position(), follower.covered()});
  }
}

/// If one of two that follow differs, the other goes on. Anything else halts the pair.
void Pair::dispute(const Finding& finding) {
  const bool may_vote = shared_.sides.size() > 2 && finding.finder != Role::leader &&
                        shared_.phases.now() == Phase::running &&
                        shared_.goal != Shared::Goal::release &&
                        finding.divergence.kind != Divergence::Kind::damaged_log;
  if (may_vote && shared_.phases.move(Phase::regrouping)) {
    outvoted_ = finding;
    const Role other = finding.finder == Role::follower ? Role::witness : Role::follower;
    shared_.log.set_readers(other, Log::kNowhere);
  } else if (shared_.phases.move(Phase::halted)) {
    finding_ = finding;
  }
  shared_.nudge();
}

void Pair::request_pause(bool wanted) {
  using enum Shared::Goal;
  Shared::Goal before = wanted ? run : pause;
  shared_.goal.compare_exchange_strong(before, wanted ? pause : run);
  nudge();
}

void Pair::request_visit() {
  shared_.visit_asked = Clock::now();
  nudge();
}

void Pair::request_release() {
  if (shared_.goal == Shared::Goal::release) return;
  GuestMemory& memory = shared_.side(Role::leader).replica().memory();
  memory.poison().set_mirrored(false);
  // These readings race with the guest. The leader looks again at any that it does not expect.
  memory.used_pages().for_each([&](PageNumber page) {
    shared_.surveyed.resize(page + 1);
    shared_.surveyed[page] = page_checksum(memory.page(page));
  });
  shared_.goal = Shared::Goal::release;
  nudge();
}

void Pair::abandon_for(int signal, Instant sent) {
  // A script that is older than a trap lacks its exits, and could not be replayed.
  if (shared_.historian != nullptr && recovery_.has_rewritten()) return;
  for (std::size_t i = 0; i < Follower::kEndingSignals.size(); ++i) {
    if (Follower::kEndingSignals.at(i) == signal && shared_.mortal_since.at(i).load() <= sent) {
      shared_.enter(Phase::abandoned);
    }
  }
}

}  // namespace twinvm
