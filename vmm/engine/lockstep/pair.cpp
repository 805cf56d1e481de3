#include "engine/lockstep/pair.h"

#include <algorithm>

#include "engine/lockstep/follower.h"

namespace twinvm {

Pair::Pair(const Parts& parts, Settings settings)
    : disturbance_(parts.disturbance),
      shared_(parts.host, parts.health, settings.interval, settings.patience,
              settings.cores.size() > (parts.witness_worker != nullptr ? 2 : 1)),
      sides_(make_sides(parts, settings.scrub_rate)),
      placement_(sides_, std::move(settings.cores), shared_),
      recovery_(sides_, shared_, placement_, settings.referees, parts.guest.booted()) {
  shared_.chronicle = settings.chronicle;
  shared_.on_patrol = [this] { count_patrols(); };
}

Pair::~Pair() {
  disturbance_.expose({});
  set_mirrored(false);
}

std::vector<Side*> Pair::make_sides(const Parts& parts, std::uint64_t scrub_rate) {
  std::vector<Side*> sides;
  const Scrubber::Store store{shared_.image, shared_.image_mutex, parts.health, scrub_rate};
  const auto add = [&](Replica& replica, Worker& worker) {
    const auto role = static_cast<Role>(sides.size());
    sides.push_back(&own_sides_.emplace_back(replica, role, worker, disturbance_, store));
  };
  add(parts.leader, parts.leader_worker);
  for (Worker* worker : {&parts.follower_worker, parts.witness_worker}) {
    if (worker == nullptr) continue;
    Replica& replica = own_replicas_.emplace_back(parts.system, parts.guest);
    replica.memory().set_logging(true);
    add(replica, *worker);
  }
  return sides;
}

void Pair::set_mirrored(bool mirrored) {
  for (Side* side : sides_) side->replica.memory().poison().set_mirrored(mirrored);
}

void Pair::count_patrols() {
  std::uint64_t passes = follower().scrubber.passes();
  for (const Side* side : sides_) passes = std::min(passes, side->scrubber.passes());
  shared_.telemetry.count([&](Statistics& all) {
    all.patrol_passes += passes - std::exchange(patrol_passes_, passes);
  });
}

/// The leader's pages that were written since the last call.
PageSet Pair::take_changes() {
  GuestMemory& memory = leader().replica.memory();
  memory.set_logging(true);
  for (const GuestMemory::Bank& bank : memory.banks()) {
    for (Side* copy : copies()) copy->replica.memory().add(bank);
  }
  PageSet pages = memory.read_log_bits();
  memory.clear_log_bits(pages);
  memory.take_discarded().for_each([&](PageNumber page) {
    if (leader().sums.sum(page) != 0) pages.insert(page);
  });
  return pages;
}

std::size_t Pair::copy_pages(PageSet pages) {
  if (!std::exchange(copied_, true)) pages |= leader().replica.memory().used_pages();
  std::size_t count = 0;
  pages.for_each([&](PageNumber number) {
    // The leader may be writing, so everything is taken from one reading of the page.
    StoredPage page{number, 0, shared_.pool.copy(leader().replica.memory().page(number))};
    page.sum = page_checksum(page.bytes());
    ++count;
    if (page.sum == leader().sums.sum(number)) return;
    for (Side* copy : copies()) {
      copy_bytes(page.bytes(), copy->replica.memory().page(number));
    }
    for (Side* side : sides_) side->sums.set(number, page.sum);
    if (page.sum == 0) page.buffer.reset();
    shared_.image.put(std::move(page));
  });
  return count;
}

void Pair::copy_ahead(const Hold& hold) {
  constexpr unsigned kMostRounds = 6;
  constexpr std::size_t kFewPages = 512;
  std::size_t before = ~0ULL;
  for (unsigned round = 0; round < kMostRounds; ++round) {
    auto lock = hold();
    const PageSet pages = take_changes();
    lock.unlock();
    const std::size_t copied = copy_pages(pages);
    if (copied <= kFewPages || copied >= std::exchange(before, copied)) return;
  }
}

void Pair::form() {
  placement_.pin();
  Snapshot first;
  leader()
      .worker
      .start([&] {
        leader().replica.schedule();
        copy_pages(take_changes());
        // KVM does not take back all that it gives out: on AMD it cuts the unused SYSENTER
        // registers to 32 bits. The leader must lose the same as the follower is about to.
        for (cpu::Vcpu* cpu : leader().replica.hardware().cpus()) cpu->restore(cpu->save());
        first.state = leader().replica.save();
      })
      .get();
  Checksum state_sum = 0;
  for (Side* copy : copies()) {
    copy->worker
        .start([&] {
          copy->replica.restore(first.state);
          state_sum = copy->replica.save().checksum();
        })
        .get();
  }
  set_mirrored(true);
  shared_.image.commit(std::move(first), state_sum, 0);
  if (shared_.chronicle != nullptr) shared_.chronicle->begin(shared_.image);
  disturbance_.expose([this](PageNumber page) { return shared_.image.storage(page); });
}

void Pair::rebase(const Image& image) {
  placement_.pin();
  Image& own = shared_.image;
  for (PageNumber number = 0; number < std::max(own.page_count(), image.page_count()); ++number) {
    const StoredPage& page = image.page(number);
    if (own.page(number).sum == page.sum) continue;
    own.put({number, page.sum, page.sum == 0 ? nullptr : shared_.pool.copy(page.bytes())});
  }
  own.commit({image.newest().state}, image.newest().state_sum, shared_.log.position());
  // Older generations lead to another past.
  own.forget_before(shared_.log.position() + 1);
  shared_.log.forget_before(shared_.log.position());

  leader().replica.memory().set_logging(true);
  for (const auto& bank : leader().replica.memory().banks()) follower().replica.memory().add(bank);
  const auto reset = [&own](Side& side) {
    return side.worker.start([&] {
      return_to(own, side.replica, side.sums);
      side.sums.cool();
    });
  };
  std::array jobs{reset(leader()), reset(follower())};
  join(jobs);
}

Ending Pair::replay(Script script) {
  shared_.script = std::move(script);
  shared_.pause_wanted = true;
  return run();
}

Ending Pair::run() {
  for (;;) {
    const std::optional<Ending> ending = run_to_divergence();
    if (!ending) {
      recovery_.recover(std::exchange(finding_, std::nullopt).value());
      continue;
    }
    if (vote_.outvoted && ending != Ending::release) {
      recovery_.regroup(vote_.outvoted->first, vote_.outvoted->second);
      if (ending == Ending::pause && !shared_.pause_wanted) continue;
    } else if (sides_.size() > 2 && ending == Ending::pause) {
      // The witness is not waited for.
      Side& witness = *sides_.back();
      witness.worker.start([&] { return_to(shared_.image, witness.replica, witness.sums); }).get();
    }
    close_history();
    return *ending;
  }
}

/// Gives up the older generations, so that the chronicle can be told everything.
void Pair::close_history() {
  if (shared_.chronicle == nullptr) return;
  const std::uint64_t position = shared_.image.newest().position;
  shared_.image.forget_before(position);
  shared_.log.forget_before(position, shared_.chronicle);
}

std::optional<Ending> Pair::run_to_divergence() {
  std::optional<Ending> ending;
  shared_.leader_done = false;
  shared_.unverified_work = 0;
  vote_ = {};

  std::shared_future<void> leading;
  std::future<void> following_again;
  const auto stop_leader = [&] {
    halt();
    leading.get();
    if (finding_) throw Log::Halted{};
  };
  const auto start_follower = [&](std::function<void()> prepare) {
    following_again = start(follower(), [this, prepare = std::move(prepare)] {
      prepare();
      follow();
    });
  };
  std::optional<Witness> witness;
  if (sides_.size() > 2) {
    witness.emplace(*sides_.back(), shared_,
                    Witness::Crew{follower(), stop_leader, start_follower, [this] { nudge(); }},
                    vote_);
  }

  leading = start(leader(), [&] { lead(ending); });
  std::vector<std::future<void>> jobs;
  jobs.push_back(start(follower(), [this] { follow(); }));
  if (witness) {
    jobs.push_back(start(*sides_.back(), [&] { witness->run(); }));
    jobs.back().wait();
    if (following_again.valid()) jobs.push_back(std::move(following_again));
  }
  leading.wait();
  join(jobs);
  leading.get();
  if (finding_) return std::nullopt;
  return vote_.ending ? vote_.ending : ending;
}

void Pair::lead(std::optional<Ending>& ending) {
  ending = Leader{leader(), shared_}.run();
  stopped_at_ = Clock::now();
  shared_.leader_done = true;
  shared_.log.interrupt();
}

void Pair::follow() {
  try {
    Follower{follower(), shared_, [this] { nudge(); }}.run();
  } catch (const Divergence& divergence) {
    if (sides_.size() == 2 || shared_.release_wanted || shared_.regrouping.exchange(true)) throw;
    if (!shared_.trail.appeal(divergence)) throw;
    nudge();
  }
}

std::future<void> Pair::start(Side& side, std::function<void()> job) {
  return side.worker.start([this, &side, job = std::move(job)] {
    try {
      job();
    } catch (const Log::Halted&) {
      // Another side has the reason.
    } catch (const Divergence& divergence) {
      const std::scoped_lock lock{finding_mutex_};
      if (!finding_) finding_ = {divergence, side.runner.role()};
      halt();
    } catch (...) {
      halt();
      throw;
    }
  });
}

void Pair::halt() {
  shared_.log.halt();
  shared_.trail.close();
  nudge();
}

void Pair::request_pause(bool wanted) {
  shared_.pause_wanted = wanted;
  nudge();
}

void Pair::request_visit() {
  shared_.visit_wanted = true;
  nudge();
}

void Pair::request_release() {
  if (shared_.release_wanted) return;
  leader().replica.memory().poison().set_mirrored(false);
  // These readings race with the guest. The leader looks again at any that it does not expect.
  const GuestMemory& memory = leader().replica.memory();
  memory.used_pages().for_each([&](PageNumber page) {
    shared_.surveyed.resize(page + 1);
    shared_.surveyed[page] = page_checksum(memory.page(page));
  });
  shared_.release_wanted = true;
  nudge();
}

void Pair::nudge() {
  for (Side* side : sides_) side->worker.alarm().kick();
  shared_.trail.interrupt();
  shared_.host.interrupt_wait();
  shared_.log.interrupt();
}

}  // namespace twinvm
