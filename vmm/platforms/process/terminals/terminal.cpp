#include "platforms/process/terminals/terminal.h"

#include <linux/major.h>
#include <poll.h>
#include <sys/sysmacros.h>

#include "platforms/process/signals/delivery.h"
#include "platforms/process/tree.h"
#include "world/file.h"

namespace twinvm::process {
namespace {

Reply take_front(Bytes& bytes, std::size_t size) {
  Reply reply = world::reply_with(ByteView{bytes}.first(std::min(size, bytes.size())));
  bytes.erase(bytes.begin(), bytes.begin() + reply.result);
  return reply;
}

Reply read_as_slave(Terminal& terminal, std::size_t size) {
  if (terminal.masters == 0) return {};
  const auto& keys = terminal.modes.keys;
  const std::size_t least = terminal.has(ICANON) || keys[VTIME] != 0 ? 0 : keys[VMIN];
  if (terminal.input.empty() || terminal.waiting_input() < std::min(least, size)) {
    return {!terminal.has(ICANON) && keys[VMIN] == 0 && keys[VTIME] == 0 ? 0 : -EAGAIN};
  }
  Bytes taken;
  do {
    const Reply piece = take_front(terminal.input.front(), size - taken.size());
    taken.insert(taken.end(), piece.data.begin(), piece.data.end());
    if (terminal.input.front().empty()) terminal.input.pop_front();
  } while (!terminal.has(ICANON) && !terminal.input.empty() && taken.size() < size);
  return world::reply_with(taken);
}

void disown(ProcessTree& tree, ObjectId id) {
  for (const auto& [process_id, process] : tree.processes) {
    if (process->life.terminal == id) process->life.terminal = 0;
  }
  tree.terminals.at(id).session = tree.terminals.at(id).foreground = 0;
}

}  // namespace

dev_t device_of(TerminalEnd end) {
  constexpr unsigned kMultiplexer = 2;
  return end.master ? makedev(TTYAUX_MAJOR, kMultiplexer)
                    : makedev(UNIX98_PTY_SLAVE_MAJOR, number_of_terminal(end.terminal));
}

void announce_change(ProcessTree& tree, ObjectId terminal) {
  ++tree.terminals.at(terminal).changes;
  tree.notify(terminal);
}

TerminalEnd open_terminal(Call& call, TerminalEnd end, int flags) {
  Terminals& all = call.tree().terminals;
  if (end.master) {
    const auto is_taken = [&](const auto& entry) {
      return number_of_terminal(entry.first) == number_of_terminal(end.terminal);
    };
    do end.terminal = call.open_files().make_id();
    while (std::ranges::any_of(all, is_taken));
    all[end.terminal].masters = 1;
    return end;
  }
  Terminal& terminal = all.at(end.terminal);
  if (terminal.locked || terminal.masters == 0) throw Refusal{EIO};
  ++terminal.slaves;
  terminal.had_slave = true;
  Process& process = call.process();
  if ((flags & (O_NOCTTY | O_PATH)) == 0 && (flags & O_ACCMODE) != O_WRONLY &&
      terminal.session == 0 && process.facts.session == process.id() &&
      process.life.terminal == 0) {
    process.life.terminal = end.terminal;
    terminal.session = process.facts.session;
    terminal.foreground = process.facts.group;
  }
  return end;
}

void close_terminal(ProcessTree& tree, TerminalEnd end) {
  Terminal& terminal = tree.terminals.at(end.terminal);
  --(end.master ? terminal.masters : terminal.slaves);
  if (end.master && terminal.session != 0) {
    if (Process* leader = tree.find(terminal.session)) {
      for (const int signal : {SIGHUP, SIGCONT}) send(*leader, nullptr, {signal, SI_KERNEL});
    }
  }
  announce_change(tree, end.terminal);
  if (terminal.masters + terminal.slaves != 0) return;
  disown(tree, end.terminal);
  tree.terminals.erase(end.terminal);
}

void leave_session(Process& process) {
  const auto found = process.tree.terminals.find(process.life.terminal);
  if (found == process.tree.terminals.end() || found->second.session != process.id()) return;
  signal_group(process.tree, found->second.foreground, SIGHUP);
  disown(process.tree, found->first);
}

Reply read_terminal(ProcessTree& tree, TerminalEnd end, std::size_t size) {
  Terminal& terminal = tree.terminals.at(end.terminal);
  Reply reply = !end.master ? read_as_slave(terminal, size)
                : !terminal.output.empty()
                    ? take_front(terminal.output, size)
                    : Reply{(terminal.events(true) & POLLHUP) != 0 ? -EIO : -EAGAIN};
  if (reply.result >= 0) announce_change(tree, end.terminal);
  return reply;
}

std::int64_t write_terminal(ProcessTree& tree, TerminalEnd end, ByteView bytes) {
  Terminal& terminal = tree.terminals.at(end.terminal);
  if (terminal.masters == 0) return -EIO;
  std::int64_t count = 0;
  for (const std::uint8_t byte : bytes) {
    if (end.master ? terminal.waiting_input() >= Terminal::kMostInput
                   : terminal.paused || terminal.output.size() >= Terminal::kMostOutput) {
      break;
    }
    ++count;
    if (!end.master) {
      terminal.print(byte);
    } else if (const int signal = terminal.type(byte)) {
      signal_group(tree, terminal.foreground, signal);
    }
  }
  if (count == 0) return -EAGAIN;
  announce_change(tree, end.terminal);
  return count;
}

}  // namespace twinvm::process
