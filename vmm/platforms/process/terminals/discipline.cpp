// What a Terminal does with each byte: editing, echo and the translations.

#include <poll.h>

#include "platforms/process/terminals/terminal.h"

namespace twinvm::process {
namespace {

constexpr std::uint8_t kDelete = 0x7f, kToControl = 0x40;
constexpr std::size_t kTabStop = 8;

bool is_control(std::uint8_t byte) { return byte < ' ' || byte == kDelete; }
bool continues_character(std::uint8_t byte) { return (byte & 0xc0) == 0x80; }
bool is_of_word(std::uint8_t byte) {
  return byte > kDelete || byte == '_' || std::isalnum(byte) != 0;
}

}  // namespace

std::size_t Terminal::waiting_input() const {
  std::size_t count = 0;
  for (const Bytes& piece : input) count += piece.size();
  return count;
}

unsigned Terminal::events(bool master) const {
  const std::size_t least = has(ICANON) || modes.keys[VTIME] != 0 ? 0 : modes.keys[VMIN];
  const bool readable = master ? !output.empty() : !input.empty() && waiting_input() >= least;
  const bool writable =
      master ? waiting_input() < kMostInput : !paused && output.size() < kMostOutput;
  if (!master && masters == 0)
    return POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM | POLLERR | POLLHUP;
  return (readable ? POLLIN | POLLRDNORM : 0) | (writable ? POLLOUT | POLLWRNORM : 0) |
         (master && had_slave && slaves == 0 ? POLLHUP : 0);
}

void Terminal::print(std::uint8_t byte) {
  const auto translates = [&](tcflag_t flag) {
    return (modes.output & OPOST) != 0 && (modes.output & flag) == flag;
  };
  if (byte == '\r' && translates(ONOCR) && column == 0) return;
  if (byte == '\n' && translates(ONLCR)) {
    output.push_back('\r');
    column = 0;
  }
  if (byte == '\t' && translates(XTABS)) {
    do print(' ');
    while (column % kTabStop != 0);
    return;
  }
  output.push_back(byte == '\r' && translates(OCRNL) ? '\n' : byte);
  if (byte == '\r') column = 0;
  if (byte == '\t') column = round_up(column + 1, kTabStop);
  if (byte == '\b' && column != 0) --column;
  if (!is_control(byte) && !continues_character(byte)) ++column;
}

void Terminal::echo(std::uint8_t key) {
  if (!has(ECHO) || output.size() >= 2 * kMostOutput) return;
  if (!has(ECHOCTL) || !is_control(key) || key == '\t' || key == '\n') return print(key);
  print('^');
  print(key ^ kToControl);
}

void Terminal::erase_character() {
  while (line.size() > 1 && (modes.input & IUTF8) != 0 && continues_character(line.back()))
    line.pop_back();
  const int width = !is_control(line.back()) || line.back() == '\t' ? 1 : has(ECHOCTL) ? 2 : 0;
  line.pop_back();
  for (int i = 0; i < width && has(ECHO | ECHOE); ++i) {
    for (const char byte : {'\b', ' ', '\b'}) print(byte);
  }
}

void Terminal::edit(std::uint8_t key) {
  if (is_key(key, VERASE)) {
    if (!line.empty() && !has(ECHOE)) echo(key);
    if (!line.empty()) erase_character();
  } else if (is_key(key, VWERASE) && has(IEXTEN)) {
    while (!line.empty() && !is_of_word(line.back())) erase_character();
    while (!line.empty() && is_of_word(line.back())) erase_character();
  } else if (is_key(key, VKILL)) {
    if (has(ECHOK | ECHOKE | ECHOE) || line.empty()) {
      while (!line.empty()) erase_character();
      return;
    }
    line.clear();
    echo(key);
    if (has(ECHOK)) echo('\n');
  } else if (is_key(key, VLNEXT) && has(IEXTEN)) {
    quoting = true;
    if (has(ECHO | ECHOCTL)) output.insert(output.end(), {'^', '\b'});
  } else if (is_key(key, VREPRINT) && has(ECHO | IEXTEN)) {
    echo(key);
    echo('\n');
    for (const std::uint8_t typed : line) echo(typed);
  } else if (is_key(key, VEOF)) {
    input.push_back(std::exchange(line, {}));
  } else {
    const bool ends = key == '\n' || is_key(key, VEOL) || is_key(key, VEOL2);
    key == '\n' && has(ECHONL) ? print(key) : echo(key);
    if (ends || line.size() < kMostInput - 1) line.push_back(key);
    if (ends) input.push_back(std::exchange(line, {}));
  }
}

int Terminal::type(std::uint8_t key) {
  const auto heeds = [&](tcflag_t flag) { return (modes.input & flag) != 0; };
  if (heeds(ISTRIP)) key &= kDelete;
  if (std::exchange(quoting, false)) {
    echo(key);
    line.push_back(key);
    return 0;
  }
  if (heeds(IXON) && (is_key(key, VSTOP) || is_key(key, VSTART))) {
    paused = !is_key(key, VSTART);
    return 0;
  }
  const int signal = !has(ISIG)           ? 0
                     : is_key(key, VINTR) ? SIGINT
                     : is_key(key, VQUIT) ? SIGQUIT
                     : is_key(key, VSUSP) ? SIGTSTP
                                          : 0;
  if (signal != 0 || heeds(IXANY)) paused = false;
  if (signal != 0) {
    if (!has(NOFLSH)) forget_input();
    echo(key);
    return signal;
  }

  if (key == '\r' && heeds(IGNCR)) return 0;
  key = key == '\r' && heeds(ICRNL) ? '\n' : key == '\n' && heeds(INLCR) ? '\r' : key;
  if (has(ICANON)) {
    edit(key);
    return 0;
  }
  echo(key);
  if (input.empty()) input.emplace_back();
  input.back().push_back(key);
  return 0;
}

void Terminal::set_modes(const TerminalModes& wish) {
  modes = wish;
  modes.control = (modes.control & ~(CSIZE | PARENB)) | CS8 | CREAD;
  if ((modes.input & IXON) == 0) paused = false;
  if (has(ICANON)) return;
  input.push_back(std::exchange(line, {}));
  std::erase(input, Bytes{});
}

void Terminal::forget_input() {
  line.clear();
  input.clear();
}

}  // namespace twinvm::process
