// Going backward is going forward from an earlier snapshot: once to find where to stop, and once
// more to stop there.

#include <map>

#include "tools/gdb/replayed.h"

namespace twinvm::gdb {

Stop Replayed::run_backward(const Order& order) {
  if (inferior_.booted() && !order.watches.empty())
    return {Stop::Kind::interrupt, "a kernel's memory can only be watched forward"};
  return go_to_last(order.breakpoints, order.watches, now_, order)
      .value_or(Stop{Stop::Kind::history_begins});
}

Stop Replayed::step_backward(const Order& order) {
  const Moment goal = now_;
  const Addresses previous = find_previous(goal, order);
  return {go_to_last(previous, {}, goal, order) ? Stop::Kind::step : Stop::Kind::history_begins};
}

/// Goes to the last reason to stop before `goal`, or else to the start. A write is stopped before.
std::optional<Stop> Replayed::go_to_last(const Addresses& stops, const Ranges& watches, Moment goal,
                                         const Order& order) {
  std::optional<Moment> last;
  std::optional<Stop> reason;
  const auto why_stop = [&](bool caught) -> std::optional<Stop> {
    if (const process::Range hit = trapper_.hit(watches); !hit.empty())
      return Stop{Stop::Kind::watch, {}, hit.start};
    if (!trapper_.hit().empty() || !arrived(caught)) return std::nullopt;
    return stops.contains(place_.rip) ? Stop{Stop::Kind::breakpoint} : landmark();
  };
  const auto look = [&](bool caught) {
    if (const std::optional<Stop> stop = why_stop(caught)) {
      reason = stop;
      if (!last || last->position != now_.position) last = Moment{now_.position};
      const auto known = static_cast<std::ptrdiff_t>(last->path.size());
      last->path.insert(last->path.end(), now_.path.begin() + known, now_.path.end());
    }
    if (order.interrupted() && replica_.settle()) throw Interrupted{};
  };
  const bool may_stop = !stops.empty() || !watches.empty() || landmark_;
  while (may_stop && !last && (goal.position != 0 || !goal.path.empty())) {
    rewind_towards(goal.path.empty() ? Moment{goal.position - 1} : goal);
    const Moment start = now_;
    travel(goal, stops, watches, look);
    goal = start;
  }
  go_to(last.value_or(Moment{}));
  return reason;
}

void Replayed::go_to(const Moment& goal) {
  rewind_towards(goal);
  travel(goal, {}, {}, [](bool /*caught*/) {});
  arrived(false);
}

void Replayed::rewind_towards(const Moment& goal) {
  replay_.rewind(goal.position);
  now_ = {replay_.position()};
  place_ = {};
  trapper_.forget_stop();
  // The guest came to a checkpoint's target in the stretch before it.
  if (now_.position != 0 && recording_.at(now_.position - 1)->target() != nullptr) {
    place_ = {inferior_.running(), trapper_.rip()};
  }
}

/// Visits every moment before `goal` at which the guest pauses, for one of `stops` or otherwise.
void Replayed::travel(const Moment& goal, Addresses stops, Ranges watches,
                      const std::function<void(bool)>& visit) {
  trapper_.watch(watches);
  bool caught = false;
  while (now_.position < goal.position) {
    visit(caught);
    caught = advance(stops, false);
  }
  // A path ends within its stretch, so there is no need to look out for the end of that.
  for (const auto& [address, written] : goal.path) {
    const bool added = written.empty() && stops.insert(address).second;
    visit(caught);
    if (!written.empty()) watches.push_back(written);
    trapper_.watch(watches);
    for (;; visit(caught)) {
      caught = moving([&] { run_until_caught(stops, false); });
      if (trapper_.rip() == address &&
          (written.empty() ? trapper_.hit().empty() : !trapper_.hit({written}).empty()))
        break;
    }
    if (added) stops.erase(address);
    if (!written.empty()) watches.pop_back();
  }
  trapper_.watch({});
}

/// Addresses among which is that of the last instruction before `goal`. Leaves the guest anywhere.
Addresses Replayed::find_previous(const Moment& goal, const Order& order) {
  constexpr std::size_t kFewMoves = 200;

  Moment start = goal;
  std::optional<VirtualAddress> end;
  if (goal.path.empty()) {
    do {
      if (start.position == 0) return {};
    } while (!recording_.at(--start.position)->runs_guest());
  } else {
    end = start.path.back().address;
    start.path.pop_back();
  }
  go_to(start);
  if (const auto previous = explore(end, kFewMoves, order)) return *previous;
  if (end || replay_.target() == nullptr) close_in(end);
  const auto previous = explore(end, SIZE_MAX, order);
  replay_.timeline().forget_from(start.position);
  if (previous) return *previous;
  go_to(goal);
  throw Interrupted{};
}

/// Goes on to `end`, or to the end of the stretch, and gives the instructions that may have been
/// the last. It steps through new code and runs through what it has seen, so loops cost little.
std::optional<Addresses> Replayed::explore(std::optional<VirtualAddress> end,
                                           std::size_t most_moves, const Order& order) {
  Addresses seen;
  Addresses frontier;
  std::map<VirtualAddress, Addresses> ways_to;
  for (std::size_t moves = 0; moves < most_moves && !order.interrupted(); ++moves) {
    const VirtualAddress from = trapper_.rip();
    const bool step = !seen.contains(from);
    Addresses stops = step ? Addresses{} : frontier;
    if (end) stops.insert(*end);
    if (!advance(stops, step) || trapper_.rip() == end) {
      if (step) return Addresses{from};
      const auto ways = replica_.turn() ? ways_to.find(trapper_.rip()) : ways_to.end();
      return ways != ways_to.end() ? ways->second : seen;
    }
    if (!step || !trapper_.ends_of_step().fixed) continue;
    seen.insert(from);
    frontier.erase(from);
    for (const VirtualAddress next : trapper_.ends_of_step().addresses) {
      ways_to[next].insert(from);
      if (!seen.contains(next)) frontier.insert(next);
    }
  }
  return std::nullopt;
}

/// Runs to some microseconds before the guest comes to `end` or exits, in ever shorter slices of
/// time. Each that goes too far is taken back. This leaves snapshots from within the stretch.
void Replayed::close_in(std::optional<VirtualAddress> end) {
  constexpr Duration kLongestSlice = 16ms, kShortestSlice = 2us;
  constexpr unsigned kTries = 6;

  const auto falls_short = [&](Duration slice) {
    trapper_.aim(end ? Addresses{*end} : Addresses{}, false);
    try {
      return kicked(trapper_.run(Clock::now() + slice)) && trapper_.rip() != end;
    } catch (const Trapper::Caught&) {
      return false;
    }
  };
  replay_.timeline().add(replay_.position(), replay_.take_snapshot());
  for (Duration slice = kLongestSlice; slice >= kShortestSlice; slice /= 2) {
    // A short slice may be over before the guest has run at all.
    for (unsigned tries = 0; slice == kLongestSlice || tries < kTries; ++tries) {
      if (!falls_short(slice)) {
        replay_.rewind(now_.position);
        break;
      }
      replay_.timeline().add(replay_.position(), replay_.take_snapshot());
    }
  }
}

}  // namespace twinvm::gdb
