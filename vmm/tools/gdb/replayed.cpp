#include "tools/gdb/replayed.h"

#include <asm/processor-flags.h>

#include <algorithm>
#include "base/finally.h"

namespace twinvm::gdb {
namespace {

constexpr std::size_t kMostSnapshots = 64;

bool covers(const Site& site, VirtualAddress address) {
  return address - site.address < site.code.size();
}

/// How many turns of the REP at the site would give the target's registers, if any number would.
/// Without a REP that can only be none.
std::optional<std::uint64_t> turns_to(const Target& target, cpu::Registers regs) {
  const cpu::Registers& goal = target.cpu.regs;
  std::uint64_t turns = 0;
  if (target.site.inside_string && regs.rcx > goal.rcx) {
    turns = std::exchange(regs.rcx, goal.rcx) - goal.rcx;
    x86::Decoder decoder;
    decoder.set_width(target.site.window.width);
    const std::uint64_t bytes =
        turns * decoder.decode(target.site.code, target.site.address).value().repeat_width;
    const std::uint64_t distance = (regs.rflags & X86_EFLAGS_DF) != 0 ? -bytes : bytes;
    if (regs.rdi != goal.rdi) regs.rdi += distance;
    if (regs.rsi != goal.rsi) regs.rsi += distance;
  }
  return cpu::difference(regs, goal).empty() ? std::optional{turns} : std::nullopt;
}

}  // namespace

Replayed::Replayed(Trapper& trapper, replay::Replay& replay, std::optional<Landmark> landmark)
    : Motion(trapper),
      recording_(replay.recording()),
      player_(replay.player()),
      replay_(replay),
      landmark_(std::move(landmark)) {
  replay.timeline().most_snapshots = kMostSnapshots;
}

Stop Replayed::resume(const Order& order) {
  try {
    if (order.backward) return order.step ? step_backward(order) : run_backward(order);
    // gdb has seen the start, so a breakpoint there is behind it.
    if (now_.position == 0 && now_.path.empty()) arrived(false);
    return run_forward(order);
  } catch (const Interrupted&) {
    return {Stop::Kind::interrupt};
  } catch (const state::Damaged& damage) {
    return {Stop::Kind::history_ends, damage.what()};
  }
}

std::optional<Outcome> Replayed::outcome() {
  if (const auto& own = replica_.platform().outcome()) return own;
  return recording_.at(now_.position) == nullptr ? recording_.outcome() : std::nullopt;
}

std::optional<Stop> Replayed::landmark() const {
  if (!landmark_ || landmark_->position != now_.position || landmark_->address != place_.rip)
    return std::nullopt;
  return Stop{Stop::Kind::step, landmark_->message};
}

Addresses Replayed::with_landmark(Addresses stops) const {
  if (landmark_ && landmark_->position == now_.position) stops.insert(landmark_->address);
  return stops;
}

void Replayed::let_go() {
  trapper_.watch({});
  // The probe cannot be set over the instruction that is next.
  while (replay_.target() != nullptr && about_to_run() &&
         covers(replay_.target()->site, trapper_.rip() - 1)) {
    advance({}, true);
  }
  trapper_.disarm();
}

bool Replayed::advance(const Addresses& stops, bool step) {
  return moving([&] {
    if (!about_to_run()) {
      player_.step();
    } else if (const Target* target = replay_.target()) {
      approach(*target, stops, step);
    } else {
      trapper_.aim(with_landmark(stops), step);
      player_.step();
    }
  });
}

/// Keeps account of where `move` leads. True if that is into a trap.
bool Replayed::moving(const std::function<void()>& move) {
  try {
    move();
    now_ = {replay_.position()};
    return false;
  } catch (const Trapper::Caught&) {
    now_.path.push_back({trapper_.rip(), trapper_.hit()});
    return true;
  }
}

/// The probe runs the site's instructions elsewhere, where no trap would catch them. If that
/// matters, the site gets a trap in its place, and every pass is compared with the target.
void Replayed::approach(const Target& target, Addresses stops, bool step) {
  while (trapper_.is_watching()) {
    trapper_.seek(&target);
    const Finally stop_seeking{[this] { trapper_.seek(nullptr); }};
    try {
      run_until_caught(stops, step);
    } catch (const Trapper::NearTarget&) {
      if (player_.arrive()) return trapper_.forget_stop();
    }
  }
  const Site& site = target.site;
  const bool at_site = trapper_.rip() == site.address;
  if (at_site && arrive_at(target)) return;
  trapper_.aim(stops, step || (!at_site && covers(site, trapper_.rip())));
  const bool trap_in_site =
      std::ranges::any_of(stops, [&](auto stop) { return covers(site, stop); });
  if (!trapper_.stepping() && !trap_in_site) {
    player_.step();
    return;
  }
  stops.insert(site.address);
  run_until_caught(stops, trapper_.stepping());
}

bool Replayed::arrive_at(const Target& target) {
  cpu::Vcpu& vcpu = replica_.vcpu();
  const auto turns = turns_to(target, vcpu.regs());
  if (!turns) return false;
  if (*turns != 0) {
    vcpu.edit_regs().rcx = *turns;
    try {
      run_until_caught({}, true);
    } catch (const Trapper::Caught&) {
      // It has made those turns, and stands after the REP.
    }
  }
  vcpu.edit_regs() = target.cpu.regs;
  return player_.arrive();
}

/// Always throws: Caught, unless the replay has gone astray.
void Replayed::run_until_caught(const Addresses& stops, bool step) {
  trapper_.aim(with_landmark(stops), step);
  replay_.budget().run_to_exit(trapper_);
  throw Divergence{fmt::format("the guest exited early, at {:#x}", trapper_.rip().value)};
}

Bytes find_file_contents(replay::Recording& recording, Handle file, std::uint64_t offset,
                         std::size_t size) {
  try {
    for (std::uint64_t position = 0; const Record* record = recording.at(position); ++position) {
      const auto* call = std::get_if<Record::Call>(&record->body);
      if (call == nullptr || call->request.op != Op::read_at || call->request.handle != file)
        continue;
      const ByteView data = call->reply.value().data;
      const std::uint64_t skipped = offset - call->request.args[1];
      if (skipped < data.size())
        return copy_of(data.subspan(skipped, std::min(size, data.size() - skipped)));
    }
  } catch (const state::Damaged&) {
    // That is reported if the replay gets there.
  }
  return {};
}

}  // namespace twinvm::gdb
