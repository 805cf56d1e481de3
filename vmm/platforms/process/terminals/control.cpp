#include "platforms/process/terminals/control.h"

#include <fmt/format.h>
#include <linux/major.h>
#include <sys/sysmacros.h>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/transfer.h"
#include "platforms/process/tree.h"
#include "world/ioctls.h"

namespace twinvm::process {
namespace {

constexpr std::string_view kMultiplexer = "/dev/ptmx", kSlaves = "/dev/pts/";

Reply ask_terminal(Call& call, const Description& terminal, std::uint32_t number) {
  return call.world().call(
      {.op = Op::inspect, .handle = terminal.as<WorldFile>()->handle, .args = {number}});
}

/// Where the foreground group of the caller's controlling terminal is kept. Null if it has none.
int* foreground_of(const Process& process) {
  if (process.version == 1 || process.life.terminal == 0) return nullptr;
  return process.life.terminal == Life::kOutsideTerminal
             ? &process.tree.jobs.foreground
             : &process.tree.terminals.at(process.life.terminal).foreground;
}

bool is_controlling(Call& call, const Description& description) {
  const ObjectId own = call.process().life.terminal;
  if (const auto* end = description.as<TerminalEnd>()) return !end->master && end->terminal == own;
  return own == Life::kOutsideTerminal && has_type(description, S_IFCHR) &&
         ask_terminal(call, description, TIOCGSID).result == 0;
}

bool is_in_background(Call& call, const Description& description) {
  const int* foreground = foreground_of(call.process());
  return foreground != nullptr && *foreground != call.process().facts.group &&
         is_controlling(call, description);
}

Result set_foreground(Call& call, const Description& terminal) {
  if (!is_controlling(call, terminal)) return -ENOTTY;
  const int group = call.get<int>(call.pointer(2));
  if (group < 0) return -EINVAL;
  const std::optional<int> session = session_of_group(call.tree(), group);
  if (session != call.process().facts.session) return session ? -EPERM : -ESRCH;
  *foreground_of(call.process()) = group;
  return 0;
}

Result get_outside_foreground(Call& call, const Description& terminal) {
  const int group = load<int>(accepted(ask_terminal(call, terminal, TIOCGPGRP)).data);
  if (call.process().life.terminal != Life::kOutsideTerminal) return -ENOTTY;
  const Jobs& jobs = call.tree().jobs;
  const auto own =
      call.world().call({.op = Op::inquire, .args = {static_cast<std::int64_t>(Inquiry::group)}});
  call.put(call.pointer(2), group == own.result ? jobs.foreground : group);
  return 0;
}

Result take_terminal(Call& call, ObjectId id) {
  Process& process = call.process();
  Terminal& terminal = call.tree().terminals.at(id);
  if (process.facts.session != process.id()) return -EPERM;
  if (terminal.session == process.id()) return 0;
  if (terminal.session != 0 || process.life.terminal != 0) return -EPERM;
  process.life.terminal = id;
  terminal.session = process.id();
  terminal.foreground = process.facts.group;
  return 0;
}

bool changes_terminal(std::uint32_t number) {
  const world::Ioctl* known = world::find_ioctl(number);
  return number == TIOCSPGRP ||
         (known != nullptr && known->kind != world::Ioctl::Kind::inspects && number != TIOCSWINSZ);
}

Result flush(Terminal& terminal, bool master, int which) {
  if (which < TCIFLUSH || which > TCIOFLUSH) return -EINVAL;
  if (which != (master ? TCIFLUSH : TCOFLUSH)) terminal.forget_input();
  if (master && which != TCOFLUSH) terminal.output.clear();
  return 0;
}

Result resize(Call& call, Terminal& terminal) {
  const auto size = call.get<winsize>(call.pointer(2));
  if (!same_bytes(bytes_of(std::exchange(terminal.size, size)), bytes_of(size))) {
    signal_group(call.tree(), terminal.foreground, SIGWINCH);
  }
  return 0;
}

Result control_own(Call& call, const Description& description, std::uint32_t number) {
  constexpr speed_t kSpeed = 38400;
  const TerminalEnd end = *description.as<TerminalEnd>();
  Terminal& terminal = call.tree().terminals.at(end.terminal);
  const auto tell = [&](const auto& value) -> Result {
    call.put(call.pointer(2), value);
    return 0;
  };
  if (terminal.masters == 0) return number == TIOCSPGRP ? -ENOTTY : -EIO;
  const bool may_ask = end.master || is_controlling(call, description);
  switch (number) {
    case world::kGetTermios2:
      call.put(call.pointer(2) + sizeof terminal.modes, std::array{kSpeed, kSpeed});
      [[fallthrough]];
    case TCGETS: return tell(terminal.modes);
    case TCSETSF:
    case world::kFlushAndSetTermios2: terminal.forget_input(); [[fallthrough]];
    case TCSETS:
    case TCSETSW:
    case world::kSetTermios2:
    case world::kDrainAndSetTermios2:
      terminal.set_modes(call.get<TerminalModes>(call.pointer(2)));
      return 0;
    case TCFLSH: return flush(terminal, end.master, call.arg<int>(2));
    case TCXONC:
      if (call.arg(2) == TCOOFF || call.arg(2) == TCOON) terminal.paused = call.arg(2) == TCOOFF;
      return call.arg(2) <= TCION ? 0 : -EINVAL;
    case TCSBRK:
    case TCSBRKP: return 0;
    case TIOCGWINSZ: return tell(terminal.size);
    case TIOCSWINSZ: return resize(call, terminal);
    case TIOCGPGRP: return may_ask ? tell(terminal.foreground) : -ENOTTY;
    case TIOCGSID: return may_ask && terminal.session != 0 ? tell(terminal.session) : -ENOTTY;
    case TIOCSCTTY: return take_terminal(call, end.terminal);
    case TIOCGETD:
    case TIOCOUTQ: return tell(0);
    case FIONREAD:
      return tell(static_cast<int>(end.master ? terminal.output.size() : terminal.waiting_input()));
    case TIOCGPTN: return end.master ? tell(number_of_terminal(end.terminal)) : -ENOTTY;
    case TIOCSPTLCK:
      terminal.locked = call.get<int>(call.pointer(2)) != 0;
      return end.master ? 0 : -ENOTTY;
    case TIOCGPTPEER:
      if (!end.master) return -EIO;
      call.files().unused(call.descriptor_limit());
      return install(call, open_terminal(call, {end.terminal}, call.arg<int>(2)),
                     call.arg<int>(2) & ~O_NOCTTY);
    // Linux has these only for real lines.
    case TIOCMGET:
    case TIOCGSERIAL: return -ENOTTY;
    default:
      return _IOC_TYPE(number) == 'T'
                 ? call.unsupported(fmt::format("ioctl {:#x} on a terminal", number), ENOTTY)
                 : -ENOTTY;
  }
}

}  // namespace

std::optional<TerminalEnd> terminal_at(Call& call, std::string_view path) {
  if (call.in_version_1() || !path.starts_with("/dev/")) return std::nullopt;
  if (path == kMultiplexer || path == "/dev/pts/ptmx") return TerminalEnd{.master = true};
  if (const ObjectId own = call.process().life.terminal; path == "/dev/tty") {
    if (own == 0) throw Refusal{ENXIO};
    return own == Life::kOutsideTerminal ? std::nullopt : std::optional{TerminalEnd{own}};
  }
  for (const auto& [id, terminal] : call.tree().terminals) {
    if (terminal.masters != 0 && path == name_of_terminal({id})) return TerminalEnd{id};
  }
  return std::nullopt;
}

std::string name_of_terminal(TerminalEnd end) {
  return end.master ? std::string{kMultiplexer}
                    : fmt::format("{}{}", kSlaves, number_of_terminal(end.terminal));
}

std::pair<std::int64_t, int> controlling_terminal_of(Process& process) {
  const int* foreground = foreground_of(process);
  if (foreground == nullptr) return {0, -1};
  if (process.life.terminal != Life::kOutsideTerminal)
    return {device_of({process.life.terminal}), *foreground};
  const Reply device = process.world.call(
      {.op = Op::inquire, .args = {static_cast<std::int64_t>(Inquiry::terminal)}});
  return device.result > 0 ? std::pair{device.result, *foreground} : std::pair{0L, -1};
}

std::optional<termios> modes_of(Call& call, const Description& description) {
  Reply modes{-ENOTTY};
  if (const auto* end = description.as<TerminalEnd>()) {
    modes = {0, copy_of(bytes_of(call.tree().terminals.at(end->terminal).modes))};
  } else if (has_type(description, S_IFCHR)) {
    modes = ask_terminal(call, description, TCGETS);
  }
  modes.data.resize(sizeof(termios));  // The kernel's is shorter, and starts the same.
  return modes.result < 0 ? std::nullopt : std::optional{load<termios>(modes.data)};
}

bool is_master(Call& call, const Description& terminal) {
  const auto* end = terminal.as<TerminalEnd>();
  return end != nullptr ? end->master : ask_terminal(call, terminal, TIOCGPTN).result == 0;
}

std::optional<Result> await_foreground(Call& call, const Description& description, int signal) {
  if (!is_in_background(call, description)) return std::nullopt;
  Process& process = call.process();
  if (process.signals.ignores(signal) || (call.thread().signals.blocked & set_of(signal)) != 0) {
    return signal == SIGTTIN ? std::optional{Result{-EIO}} : std::nullopt;
  }
  if (is_orphaned(call.tree(), process.facts.group)) return -EIO;
  signal_group(call.tree(), process.facts.group, signal);
  return try_again_soon(call);
}

std::optional<Result> await_foreground_to_write(Call& call, const Description& description) {
  if (!is_in_background(call, description)) return std::nullopt;
  const std::optional<termios> modes = modes_of(call, description);
  return modes && (modes->c_lflag & TOSTOP) != 0 ? await_foreground(call, description, SIGTTOU)
                                                 : std::nullopt;
}

std::optional<Result> control_terminal(Call& call, const Description& description,
                                       std::uint32_t number) {
  const auto* end = description.as<TerminalEnd>();
  if (call.in_version_1() || (end == nullptr && !has_type(description, S_IFCHR)))
    return std::nullopt;
  if (changes_terminal(number)) {
    if (auto held_back = await_foreground(call, description, SIGTTOU)) return held_back;
  }
  if (number == TIOCSPGRP) return set_foreground(call, description);
  if (number == TIOCNOTTY) {
    if (!is_controlling(call, description)) return -ENOTTY;
    leave_session(call.process());
    call.process().life.terminal = 0;
    return 0;
  }
  if (end == nullptr)
    return number == TIOCGPGRP ? std::optional{get_outside_foreground(call, description)}
                               : std::nullopt;
  const Result result = control_own(call, description, number);
  if (changes_terminal(number)) announce_change(call.tree(), end->terminal);
  return result;
}

}  // namespace twinvm::process
