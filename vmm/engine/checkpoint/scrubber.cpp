#include "engine/checkpoint/scrubber.h"

namespace twinvm {

using ras::Action;
using ras::Severity;

std::vector<PageNumber> Scrubber::patrol(bool pristine) {
  constexpr Duration kMostArrears = 1s;
  constexpr PageNumber kStride = 4096;
  /// Asking the host about a stride of pages takes as long as hashing this many.
  constexpr std::int64_t kStrideCost = 32;
  const Instant now = Clock::now();
  if (now < due()) return {};
  const double seconds = to_seconds(std::min(now - std::exchange(last_round_, now), kMostArrears));
  auto quota =
      static_cast<std::int64_t>(static_cast<double>(store_.rate) * seconds / kPageSize) + 1;

  const GuestMemory& memory = replica_.memory();
  std::vector<PageNumber> changed;
  std::uint64_t checked = 0;
  for (; quota > 0 && next_ < memory.page_count(); quota -= kStrideCost) {
    const PageNumber end = std::min(next_ + kStride, memory.page_count());
    const PageSet used = memory.used_pages(next_, end);
    for (; quota > 0 && next_ < end; ++next_) {
      if (!used.contains(next_) && sums_.sum(next_) == 0) continue;
      --quota;
      ++checked;
      if (checks_image_) check_image(next_);
      if (!pristine && sums_.was_logged(next_)) continue;
      // Reading a page that the guest has given back would make the host map it again.
      const Checksum sum = used.contains(next_) ? page_checksum(memory.page(next_)) : 0;
      if (sum != sums_.sum(next_)) changed.push_back(next_);
    }
  }

  const PageSet written = pristine || changed.empty() ? PageSet{} : sums_.touched();
  std::erase_if(changed, [&](PageNumber page) {
    if (written.contains(page)) return true;
    if (!mend(page)) return false;
    report(page, Severity::corrected, "patrol", Action::repaired);
    return true;
  });
  if (next_ >= memory.page_count()) {
    next_ = 0;
    ++passes_;
  }
  store_.health.telemetry().count([&](Statistics& all) {
    all.patrolled_bytes += checked * kPageSize * (checks_image_ ? 2 : 1);
  });
  return changed;
}

bool Scrubber::absorb(const Poison& poison, bool pristine) {
  if (poison.error == MemoryError::corrected) {
    report(poison.page, Severity::corrected, "machine_check", Action::logged);
    return true;
  }
  if (poison.error == MemoryError::fatal) return false;
  if (!pristine && sums_.touched().contains(poison.page)) return false;
  replica_.memory().wipe(poison.page);
  if (!mend(poison.page)) return false;
  report(poison.page, Severity::recoverable, "machine_check", Action::repaired);
  return true;
}

const std::vector<PageNumber>& Scrubber::take_errors(bool pristine) {
  for (const Poison& poison : replica_.memory().poison().take()) {
    if (!absorb(poison, pristine)) lose(poison.page);
  }
  return lost_;
}

void Scrubber::give_up_lost_pages() {
  for (const Poison& poison : replica_.memory().poison().take()) {
    if (poison.error != MemoryError::corrected || !absorb(poison, false)) lose(poison.page);
  }
}

/// With a log bit, so that any rollback looks at it.
void Scrubber::lose(PageNumber page) {
  replica_.memory().wipe(page);
  replica_.memory().edit(address_of(page), kPageSize);
  lost_.push_back(page);
}

bool Scrubber::report_restored(std::span<const PageNumber> latent, Action action) {
  const Severity severity =
      action == Action::outvoted ? Severity::corrected : Severity::recoverable;
  const std::vector<PageNumber> lost = std::exchange(lost_, {});
  for (const PageNumber page : lost) report(page, severity, "machine_check", action);
  for (const PageNumber page : latent) report(page, severity, "scrub", action);
  return !lost.empty() || !latent.empty();
}

void Scrubber::count_passes(std::uint64_t passes) {
  const std::uint64_t more = passes - std::exchange(counted_passes_, passes);
  store_.health.telemetry().count([&](Statistics& all) { all.patrol_passes += more; });
}

bool Scrubber::mend(PageNumber page) {
  GuestMemory& memory = replica_.memory();
  const Checksum sum = sums_.sum(page);
  std::unique_lock lock{store_.mutex};
  // A leader may be ahead of the image.
  const bool stored = store_.image.page(page).sum == sum && store_.image.intact(page);
  if (stored) copy_bytes(store_.image.page(page).bytes(), memory.page(page));
  lock.unlock();
  if (!stored && !correct_one_bit(memory.page(page), sum)) return false;
  replica_.platform().pages_replaced(std::array{page});
  return true;
}

void Scrubber::check_image(PageNumber page) {
  if (store_.image.intact(page)) return;
  std::unique_lock lock{store_.mutex};
  // If it cannot be repaired now, a replica may yet write the page or a rollback find a good copy.
  if (!store_.image.repair(page, std::array<ByteView, 1>{replica_.memory().page(page)})) return;
  lock.unlock();
  report_in_image(page, "patrol");
}

void Scrubber::report(PageNumber page, Severity severity, std::string_view detector,
                      Action action) {
  if (action != Action::logged) announce_repair(copy_, page);
  const ras::Part part = ras::Part::page(copy_, page);
  if (store_.health.report({part, severity, std::string{detector}, action}) &&
      replica_.memory().retire(page)) {
    store_.health.removed(part, Action::retired, "it has new backing");
  }
}

void Scrubber::report_in_image(PageNumber page, std::string_view detector) {
  announce_repair("image", page);
  const ras::Part part = ras::Part::page("image", page);
  if (!store_.health.report({part, Severity::corrected, std::string{detector}, Action::repaired}))
    return;
  std::unique_lock lock{store_.mutex};
  store_.image.retire(page);
  lock.unlock();
  store_.health.removed(part, Action::retired, "it has new backing");
}

void Scrubber::announce_repair(std::string_view copy, PageNumber page) {
  Telemetry& telemetry = store_.health.telemetry();
  telemetry.count([](Statistics& all) { ++all.pages_repaired; });
  telemetry.emit({Event::Kind::repair,
                  {{"replica", std::string{copy}},
                   {"physical", fmt::format("{:#x}", address_of(page).value)}}});
}

}  // namespace twinvm
