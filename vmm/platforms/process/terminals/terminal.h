#pragma once

// The pseudo-terminals that the guest makes. Both sides are its own, so the host is not involved.

#include <sys/ioctl.h>
#include <termios.h>

#include <deque>
#include <map>

#include "base/format/raw.h"
#include "platforms/process/files/description.h"

namespace twinvm::process {

/// The kernel's struct termios, as a new terminal has it.
struct TerminalModes {
  tcflag_t input = ICRNL | IXON;
  tcflag_t output = OPOST | ONLCR;
  tcflag_t control = B38400 | CS8 | CREAD;
  tcflag_t local = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN;
  cc_t discipline = 0;
  /// From VINTR to VLNEXT.
  std::array<cc_t, 19> keys{CINTR,  CQUIT, CERASE, CKILL, CEOF,     0,        1,       0,
                            CSTART, CSTOP, CSUSP,  0,     CREPRINT, CDISCARD, CWERASE, CLNEXT};
};

struct Terminal {
  static constexpr std::size_t kMostInput = 4 * kKiB;
  static constexpr std::size_t kMostOutput = 16 * kKiB;

  TerminalModes modes;
  winsize size{};
  unsigned masters = 0;
  unsigned slaves = 0;
  bool locked = true;
  bool had_slave = false;
  int session = 0;  ///< Whose controlling terminal it is.
  int foreground = 0;

  Bytes line;               ///< It is still being typed.
  std::deque<Bytes> input;  ///< Whole lines, of which an empty one is an end of file.
  Bytes output;
  std::size_t column = 0;
  bool quoting = false;  ///< The next key stands for itself.
  bool paused = false;   ///< The slave may not write.
  std::uint64_t changes = 0;

  bool has(tcflag_t local_flags) const { return (modes.local & local_flags) == local_flags; }
  std::size_t waiting_input() const;
  /// What poll says of one side.
  unsigned events(bool master) const;

  /// Takes a key from the master. Returns the signal that it stands for, or 0.
  int type(std::uint8_t key);
  /// Takes a byte from the slave.
  void print(std::uint8_t byte);
  void set_modes(const TerminalModes& wish);
  void forget_input();

  void serialize(auto& archive) {
    archive(raw(modes), raw(size), masters, slaves, locked, had_slave, session, foreground, line,
            input, output, column, quoting, paused, changes);
  }

 private:
  bool is_key(std::uint8_t key, int index) const { return key != 0 && modes.keys.at(index) == key; }
  void echo(std::uint8_t key);
  void edit(std::uint8_t key);
  void erase_character();
};

using Terminals = std::map<ObjectId, Terminal>;

/// `end` names no terminal if it is /dev/ptmx. Throws a Refusal.
TerminalEnd open_terminal(Call& call, TerminalEnd end, int flags);
void close_terminal(ProcessTree& tree, TerminalEnd end);
Reply read_terminal(ProcessTree& tree, TerminalEnd end, std::size_t size);
std::int64_t write_terminal(ProcessTree& tree, TerminalEnd end, ByteView bytes);
/// Wakes whoever waits for it.
void announce_change(ProcessTree& tree, ObjectId terminal);
/// If the process leads a session that has one of these terminals, it gives that up.
void leave_session(Process& process);

/// In /dev/pts. No terminal of the host's has so high a number.
constexpr std::uint64_t kFirstTerminalNumber = 1 << 19;
inline unsigned number_of_terminal(ObjectId terminal) {
  return kFirstTerminalNumber + terminal % kFirstTerminalNumber;
}
dev_t device_of(TerminalEnd end);

}  // namespace twinvm::process
