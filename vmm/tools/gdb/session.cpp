#include "tools/gdb/session.h"

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "tools/gdb/signals.h"

namespace twinvm::gdb {

Session::Session(Connection& connection, Motion& motion)
    : connection_(connection),
      motion_(motion),
      inferior_(motion.inferior()),
      registers_(inferior_.booted(), inferior_.processor()),
      stopped_(inferior_.threads().at(0).id),
      selected_(stopped_) {}

Session::End Session::serve() {
  while (!end_) {
    const std::optional<std::string> packet = connection_.receive();
    if (!packet) return End::released;
    if (*packet == "k") return End::killed;
    try {
      connection_.send(packet->empty() ? "" : answer(*packet));
    } catch (const Malformed&) {
      connection_.send(kRefused);
    }
  }
  return *end_;
}

/// An empty answer says that the packet is not known.
std::string Session::answer(Text packet) {
  const Text arguments = packet.substr(1);
  const ThreadId to_step = to_step_.value_or(selected_);
  switch (packet[0]) {
    case '?': return describe_stop();
    case 'c': return arguments.empty() ? resume({}) : kRefused;
    case 'C': return resume({}, arguments);
    case 's': return arguments.empty() ? resume({.step = to_step}) : kRefused;
    case 'S': return resume({.step = to_step}, arguments);
    case 'Z': return change_breakpoint(arguments, true);
    case 'z': return change_breakpoint(arguments, false);
    case 'g': return read_registers();
    case 'G': return write_registers(arguments);
    case 'p': return read_register(arguments);
    case 'P': return write_register(arguments);
    case 'm': return read_memory(arguments);
    case 'M': return write_memory(arguments, false);
    case 'X': return write_memory(arguments, true);
    case 'H': return choose_thread(arguments);
    case 'T': return parse_thread(arguments) ? kDone : kRefused;
    case 'D': end_ = End::released; return kDone;
    default: break;
  }
  if (packet.starts_with("vKill")) {
    end_ = End::killed;
    return kDone;
  }
  if (packet == "vCont?") return "vCont;c;C;s;S";
  if (packet.starts_with("vCont;")) return resume_as_listed(packet.substr(packet.find(';') + 1));
  if (packet == "bc" && motion_.replayed()) return resume({.backward = true});
  if (packet == "bs" && motion_.replayed()) return resume({.step = to_step, .backward = true});
  return query(packet);
}

std::string Session::resume_as_listed(Text actions) {
  Order order{.alone = true};
  Text signal;
  do {
    Text thread = cut(actions, ';');
    const Text action = cut(thread, ':');
    if (action.find_first_of("cCsS") != 0) throw Malformed{};
    if (action.size() > 1) signal = action.substr(1);
    if (action[0] == 'c' || action[0] == 'C') {
      order.alone = false;
    } else if (!order.step) {
      order.step = thread.empty() ? selected_ : parse_thread(thread).value_or(selected_);
    }
  } while (!actions.empty());
  return resume(std::move(order), signal);
}

std::string Session::resume(Order order, Text signal) {
  const int number = signal.empty() ? 0 : to_linux_signal(static_cast<int>(hex_number(signal)));
  if (number != 0 && !inferior_.booted() && stop_.kind != Stop::Kind::fatal_signal) {
    motion_.send_signal(number);
  }
  order.breakpoints = breakpoints_;
  order.watches = watches_;
  order.interrupted = [this] { return connection_.interrupted(); };
  stop_ = motion_.resume(order);
  if (!stop_.message.empty()) {
    connection_.send('O' + to_hex(bytes_of_text("twinvm: " + stop_.message + '\n')));
  }
  if (stop_.kind == Stop::Kind::ended) return describe_end();
  stopped_ = selected_ = exists(motion_.thread()) ? motion_.thread() : inferior_.threads().at(0).id;
  to_step_.reset();
  return describe_stop();
}

std::string Session::describe_stop() {
  int signal = SIGTRAP;
  std::string reason;
  switch (stop_.kind) {
    case Stop::Kind::breakpoint: reason = "swbreak:;"; break;
    case Stop::Kind::watch: reason = fmt::format("watch:{:x};", stop_.watched.value); break;
    case Stop::Kind::history_begins: reason = "replaylog:begin;"; break;
    case Stop::Kind::history_ends: reason = "replaylog:end;"; break;
    case Stop::Kind::interrupt: signal = SIGINT; break;
    case Stop::Kind::fatal_signal: signal = inferior_.fatal_signal(); break;
    default: break;
  }
  return fmt::format("T{:02x}{}thread:{:x};", to_gdb_signal(signal), reason, stopped_);
}

std::string Session::describe_end() {
  end_ = End::released;
  if (const int signal = inferior_.fatal_signal())
    return fmt::format("X{:02x}", to_gdb_signal(signal));
  return fmt::format(
      "W{:02x}",
      (inferior_.own_end() ? inferior_.own_end() : motion_.outcome()).value().exit_status);
}

std::string Session::change_watch(Text arguments, bool insert) {
  constexpr std::size_t kMostWatches = 100, kLargestWatch = kMiB;
  const VirtualAddress address{hex_number(cut(arguments, ','))};
  const process::Range range = process::Range::of(address, hex_number(arguments));
  const auto found = std::ranges::find(watches_, range);
  if (!insert && found != watches_.end()) watches_.erase(found);
  if (insert && (range.empty() || range.size() > kLargestWatch || watches_.size() == kMostWatches))
    return kRefused;
  if (insert) watches_.push_back(range);
  return kDone;
}

/// A hardware breakpoint is taken for an ordinary one. Only writes can be watched.
std::string Session::change_breakpoint(Text arguments, bool insert) {
  constexpr std::size_t kMostBreakpoints = 10'000;
  const Text type = cut(arguments, ',');
  if (type == "2") return change_watch(arguments, insert);
  if (type != "0" && type != "1") return {};
  const VirtualAddress address{hex_number(cut(arguments, ','))};
  if (!insert) {
    breakpoints_.erase(address);
  } else if (breakpoints_.size() < kMostBreakpoints && inferior_.may_trap(selected_, address)) {
    breakpoints_.insert(address);
  } else {
    return kRefused;
  }
  return kDone;
}

std::optional<ThreadId> Session::parse_thread(Text text) const {
  if (text == "0" || text == "-1") return std::nullopt;
  const ThreadId thread = hex_number(text);
  if (!exists(thread)) throw Malformed{};
  return thread;
}

bool Session::exists(ThreadId thread) const {
  return std::ranges::count(inferior_.threads(), thread, &Inferior::Thread::id) != 0;
}

}  // namespace twinvm::gdb
