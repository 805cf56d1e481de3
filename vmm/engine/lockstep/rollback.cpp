// How Recovery puts the replicas back, with a checkpoint that may be damaged itself.
#include "base/error.h"
#include "engine/lockstep/evidence.h"
#include "engine/lockstep/recovery.h"

namespace twinvm {

/// Restores the first so many sides. Returns whether it found damage that no replica had written.
bool Recovery::roll_back(Depth depth, ras::Action action, std::size_t sides) {
  constexpr const char* kRegistersDamaged = "the checkpoint's registers are damaged";
  Image& image = shared_.image;
  std::array<Damage, 3> damage;
  const auto damage_of = [&](const Side& side) -> Damage& {
    return damage.at(static_cast<std::size_t>(side.role()));
  };
  for (;;) {
    const bool all = depth != Depth::written;
    shared_.on_each(
        [&](Side& side) { damage_of(side) = assess(side.replica(), side.sums, image, all); },
        sides);
    if (!image.state_is_intact()) {
      if (!go_back_a_generation()) stop({}, kRegistersDamaged);
    } else if (const std::optional<PageNumber> lost = repair_image(damage, all); !lost) {
      break;
    } else if (!go_back_a_generation()) {
      stop(ras::Part::page("image", *lost),
           fmt::format("every copy of the page at {:#x} is damaged", address_of(*lost).value));
    }
  }
  shared_.log.rewind(image.newest().position, shared_.script);

  // All drop the same translations, or one would be far slower than the other for a while.
  std::vector<PageNumber> replaced;
  for (const Damage& each : damage) {
    std::ranges::set_union(std::exchange(replaced, {}), each.pages, std::back_inserter(replaced));
  }
  shared_.on_each(
      [&](Side& side) {
        restore(side.replica(), side.sums, image, damage_of(side));
        if (replaced != damage_of(side).pages) side.replica().platform().pages_replaced(replaced);
        // A shadow of a damaged page table may outlive the damage.
        if (depth == Depth::all_afresh) side.replica().memory().drop_all_translations();
      },
      sides);
  if (!image.state_is_intact()) stop({}, kRegistersDamaged);

  bool found = false;
  for (Side& side : shared_.sides)
    found |= side.scrubber.report_restored(damage_of(side).latent, action);
  return found;
}

/// Verifies what is about to be restored, or `all`. Returns a page that is lost, if any is.
std::optional<PageNumber> Recovery::repair_image(std::span<const Damage> damage, bool all) {
  const Image& image = shared_.image;
  PageSet needed;
  for (const Damage& each : damage) {
    for (const PageNumber page : each.pages) needed.insert(page);
  }
  for (PageNumber page = 0; page < image.page_count(); ++page) {
    if ((!all && !needed.contains(page)) || image.intact(page)) continue;
    std::vector<ByteView> copies;
    for (Side& side : shared_.sides) copies.emplace_back(side.replica().memory().page(page));
    if (!image.repair(page, copies)) return page;
    shared_.side(Role::follower).scrubber.report_in_image(page, "scrub");
  }
  return std::nullopt;
}

bool Recovery::go_back_a_generation() {
  if (!shared_.image.rewind()) return false;
  shared_.telemetry.count([](Statistics& all) { ++all.checkpoints_given_up; });
  return true;
}

void Recovery::bring_up_witness() {
  shared_.on_each([](Side& side) { side.scrubber.give_up_lost_pages(); });
  roll_back(Depth::written);
}

void Recovery::stop(ras::Part part, const std::string& reason) {
  shared_.health.stop(
      std::move(part), "recovery", "cannot recover: " + reason,
      describe_differences(shared_.sides[0], shared_.sides[1], disputed_registers_));
}

}  // namespace twinvm
