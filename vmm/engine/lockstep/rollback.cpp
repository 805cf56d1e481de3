// How Recovery puts the replicas back from a checkpoint that may be damaged itself, or stops.
#include <fmt/format.h>

#include "backends/cpu/registers.h"
#include "base/error.h"
#include "engine/lockstep/recovery.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm {
namespace {

std::string list_registers(const cpu::Registers& leader, const cpu::Registers& follower) {
  std::string text = fmt::format("{:<8}{:<20}{}\n", "", "leader", "follower");
  for (const auto& [name, field] : cpu::kRegisters) {
    if (leader.*field == follower.*field) continue;
    text += fmt::format("{:<8}{:#018x}  {:#018x}\n", name, leader.*field, follower.*field);
  }
  return text;
}

std::string list_code(Runner& side, VirtualAddress address) {
  constexpr int kInstructions = 8;
  const cpu::SpecialRegisters& special = side.replica().last_vcpu().special();
  const VirtualMemory memory{side.replica().memory(), special};
  side.decoder.set_width(special.cs.l != 0 ? x86::CodeWidth::bits64 : x86::CodeWidth::bits32);
  std::string text;
  for (int i = 0; i < kInstructions; ++i) {
    const Bytes code = memory.read(address, x86::kLongestInstruction);
    text += fmt::format("{:#018x}  {}\n", address.value, side.decoder.disassemble(code, address));
    const auto instruction = side.decoder.decode(code, address);
    if (!instruction) break;
    address = instruction->end();
  }
  return text;
}

std::string list_pages(const GuestMemory& leader, const GuestMemory& follower) {
  constexpr std::size_t kMostListed = 32;
  constexpr std::size_t kShown = 8;
  PageSet pages = leader.used_pages();
  std::size_t count = 0;
  std::string text;
  (pages |= follower.used_pages()).for_each([&](PageNumber page) {
    const ByteView one = leader.page(page);
    const ByteView other = follower.page(page);
    if (same_bytes(one, other) || ++count > kMostListed) return;
    const std::size_t at = round_down(std::ranges::mismatch(one, other).in1 - one.begin(), kShown);
    text += fmt::format("{:#014x}  {:02x}  against  {:02x}\n", address_of(page).value + at,
                        fmt::join(one.subspan(at, kShown), " "),
                        fmt::join(other.subspan(at, kShown), " "));
  });
  return text + fmt::format("{} in all\n", count);
}

/// `logged` are the leader's registers at the step in dispute.
std::string describe_differences(Runner& leader, Runner& follower,
                                 const std::optional<cpu::Registers>& logged) {
  const cpu::Registers first = logged.value_or(leader.replica().last_vcpu().regs());
  const cpu::Registers second = follower.replica().last_vcpu().regs();
  return fmt::format(
      "Registers that differ:\n{}\nThe leader's code:\n{}\nThe follower's code:\n{}\n"
      "Pages that differ, by physical address, the leader's bytes first. It may have run further:\n"
      "{}",
      list_registers(first, second), list_code(leader, VirtualAddress{first.rip}),
      list_code(follower, VirtualAddress{second.rip}),
      list_pages(leader.replica().memory(), follower.replica().memory()));
}

}  // namespace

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
