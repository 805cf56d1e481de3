#include "tools/gdb/motion.h"

namespace twinvm::gdb {

bool Motion::arrived(bool caught) {
  if (!about_to_run() || !inferior_.is_running() || !replica_.settle()) return false;
  const Place place{inferior_.running(), trapper_.rip()};
  return std::exchange(place_, place) != place || caught;
}

bool Motion::run_to_process(std::string_view name) {
  for (; !outcome(); advance({}, false)) {
    if (!about_to_run() || !replica_.settle() || !inferior_.choose_process(name)) continue;
    arrived(false);
    return true;
  }
  return false;
}

Stop Motion::run_forward(const Order& order) {
  using enum Stop::Kind;
  if (outcome() || inferior_.own_end()) return {ended};
  trapper_.watch(order.watches);
  const auto value_of = [&](process::Range range) {
    return inferior_.read(inferior_.threads().at(0).id, range.start, range.size());
  };
  std::vector<Bytes> values;
  std::ranges::transform(order.watches, std::back_inserter(values), value_of);

  bool stepped = false;
  for (bool caught = false;;) {
    const bool writes = !trapper_.hit().empty();
    if (!writes && arrived(caught)) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (value_of(order.watches[i]) != values[i]) return {watch, {}, order.watches[i].start};
      }
      const bool chosen = order.step == place_.thread;
      if (order.breakpoints.contains(place_.rip) && (chosen ? stepped : !order.alone))
        return {breakpoint};
      if (chosen && stepped) return {Stop::Kind::step};
      if (const std::optional<Stop> stop = landmark()) return *stop;
    }
    if (order.interrupted() && replica_.settle()) return {interrupt};

    const bool stepping = about_to_run() && order.step == inferior_.running();
    stepped = stepped || stepping;
    // A kernel can only be watched a step at a time.
    const bool looks = writes || (inferior_.booted() && !order.watches.empty() && about_to_run());
    caught = advance(order.breakpoints, stepping || looks);
    if (inferior_.own_end()) return {ended};
    if (outcome()) return {inferior_.fatal_signal() != 0 ? fatal_signal : ended};
  }
}

}  // namespace twinvm::gdb
