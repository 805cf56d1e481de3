#include "lockstep/pair.h"

#include <algorithm>

#include "lockstep/follower.h"
#include "lockstep/leader.h"

namespace twinvm {

Pair::Pair(const Parts& parts, Settings settings)
    : disturbance_(parts.disturbance),
      cores_(std::move(settings.cores)),
      second_replica_(parts.system, parts.guest),
      shared_(parts.host, parts.telemetry, settings.interval, settings.patience, cores_.size() > 1),
      leader_(parts.leader, Role::leader, parts.leader_worker, disturbance_),
      follower_(second_replica_, Role::follower, parts.follower_worker, disturbance_),
      recovery_(leader_, follower_, shared_, [this] {
        std::rotate(cores_.begin(), cores_.begin() + (cores_.size() >= 4 ? 2 : 1), cores_.end());
        pin();
      }) {
  shared_.chronicle = settings.chronicle;
  second_replica_.memory().set_logging(true);
}

Pair::~Pair() { disturbance_.expose({}); }

void Pair::pin() {
  leader_.worker.pin(cores_[0]);
  follower_.worker.pin(cores_[1 % cores_.size()]);
}

/// The leader's pages that were written since the last call.
PageSet Pair::take_changes() {
  GuestMemory& memory = leader_.replica.memory();
  memory.set_logging(true);
  for (const GuestMemory::Bank& bank : memory.banks()) second_replica_.memory().add(bank);
  PageSet pages = memory.read_log_bits();
  memory.clear_log_bits(pages);
  memory.take_discarded().for_each([&](PageNumber page) {
    if (leader_.ledger.sum(page) != 0) pages.insert(page);
  });
  return pages;
}

std::size_t Pair::copy_pages(PageSet pages) {
  if (!std::exchange(copied_, true)) pages |= leader_.replica.memory().used_pages();
  std::size_t count = 0;
  pages.for_each([&](PageNumber number) {
    // The leader may be writing, so everything is taken from one reading of the page.
    StoredPage page{number, 0, shared_.pool.copy(leader_.replica.memory().page(number))};
    page.sum = page_checksum(page.bytes());
    ++count;
    if (page.sum == leader_.ledger.sum(number)) return;
    std::ranges::copy(page.bytes(), second_replica_.memory().page(number).begin());
    leader_.ledger.set(number, page.sum);
    follower_.ledger.set(number, page.sum);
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
  pin();
  Snapshot first;
  leader_.worker
      .start([&] {
        leader_.replica.schedule();
        copy_pages(take_changes());
        // KVM does not take back all that it gives out: on AMD it cuts the unused SYSENTER
        // registers to 32 bits. The leader must lose the same as the follower is about to.
        for (kvm::Vcpu& cpu : leader_.replica.hardware().cpus) cpu.restore(cpu.save());
        first.state = leader_.replica.save();
      })
      .get();
  Checksum state_sum = 0;
  follower_.worker
      .start([&] {
        second_replica_.restore(first.state);
        state_sum = second_replica_.save().checksum();
      })
      .get();
  shared_.image.commit(std::move(first), state_sum, 0);
  if (shared_.chronicle != nullptr) shared_.chronicle->begin(shared_.image);
  disturbance_.expose([this](PageNumber page) { return shared_.image.storage(page); });
}

void Pair::rebase(const Image& image) {
  pin();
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

  leader_.replica.memory().set_logging(true);
  for (const auto& bank : leader_.replica.memory().banks()) second_replica_.memory().add(bank);
  const auto reset = [&own](Side& side) {
    return side.worker.start([&] {
      const Damage damage = assess(side.replica, side.ledger, own, false);
      restore(side.replica, side.ledger, own, damage);
      side.replica.platform().pages_replaced(damage.pages);
      side.ledger.cool();
    });
  };
  std::array jobs{reset(leader_), reset(follower_)};
  join(jobs);
}

Ending Pair::replay(Script script) {
  shared_.script = std::move(script);
  shared_.pause_wanted = true;
  return run();
}

Ending Pair::run() {
  for (;;) {
    if (const auto ending = run_to_divergence()) {
      close_history();
      return *ending;
    }
    const auto [divergence, detected] = std::exchange(divergence_, std::nullopt).value();
    recovery_.recover(divergence, detected);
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
  const auto lead = [&] {
    ending = Leader{leader_, shared_}.run();
    stopped_at_ = Clock::now();
    shared_.leader_done = true;
    shared_.log.interrupt();
  };
  const auto follow = [&] { Follower{follower_, shared_, [this] { nudge(); }}.run(); };
  shared_.leader_done = false;
  std::array jobs{leader_.worker.start([&] { run_side(lead); }),
                  follower_.worker.start([&] { run_side(follow); })};
  join(jobs);
  return divergence_ ? std::nullopt : ending;
}

void Pair::run_side(const std::function<void()>& side) {
  const auto halt = [this] {
    shared_.log.halt();
    nudge();
  };
  try {
    side();
  } catch (const Log::Halted&) {
    // The other side has the reason.
  } catch (const Divergence& divergence) {
    const std::scoped_lock lock{divergence_mutex_};
    if (!divergence_) divergence_.emplace(divergence, Clock::now());
    halt();
  } catch (...) {
    halt();
    throw;
  }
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
  // These readings race with the guest. The leader looks again at any that it does not expect.
  const GuestMemory& memory = leader_.replica.memory();
  memory.used_pages().for_each([&](PageNumber page) {
    shared_.surveyed.resize(page + 1);
    shared_.surveyed[page] = page_checksum(memory.page(page));
  });
  shared_.release_wanted = true;
  nudge();
}

void Pair::nudge() {
  leader_.worker.alarm().kick();
  follower_.worker.alarm().kick();
  shared_.host.interrupt_wait();
  shared_.log.interrupt();
}

}  // namespace twinvm
