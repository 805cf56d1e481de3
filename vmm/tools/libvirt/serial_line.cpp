#include "tools/libvirt/serial_line.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/socket.h>

#include <array>

#include "base/error.h"
#include "platforms/pc/console.h"

namespace twinvm::libvirt {
namespace {

/// What can be read now, which may be nothing. Closes a descriptor that has ended.
std::string read_some(Fd& fd) {
  std::array<char, 16 * kKiB> block;
  const ssize_t count = ::read(fd.get(), block.data(), block.size());
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) fd = {};
  return {block.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

/// Removes from `text` what could be written now. False if no more ever can be.
bool write_some(const Fd& fd, std::string& text) {
  const ssize_t count = ::write(fd.get(), text.data(), text.size());
  if (count > 0) text.erase(0, count);
  return count >= 0 || errno == EAGAIN || errno == EINTR;
}

void never_block(const Fd& fd) { checked(::fcntl(fd.get(), F_SETFL, O_NONBLOCK), "fcntl"); }

}  // namespace

SerialLine::SerialLine(const Chardev& chardev) {
  switch (chardev.kind) {
    case Chardev::Kind::null: break;
    case Chardev::Kind::pty: open_pty(); break;
    case Chardev::Kind::file:
      files_.push_back(open_for_writing(chardev.place));
      description_ = "file";
      break;
    case Chardev::Kind::socket:
      listener_ = listeners_.open(chardev.place);
      never_block(listener_);
      description_ = "unix:" + chardev.place.path;
      break;
  }
  if (chardev.log) files_.push_back(open_for_writing(*chardev.log));
}

void SerialLine::open_pty() {
  user_ = open_file("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  checked(::unlockpt(user_.get()), "unlockpt");
  int number = 0;
  checked(::ioctl(user_.get(), TIOCGPTN, &number), "TIOCGPTN");
  const std::string path = fmt::format("/dev/pts/{}", number);
  description_ = "pty:" + path;

  pty_slave_ = open_file(path, O_RDWR | O_NOCTTY);
  termios modes{};
  checked(::tcgetattr(pty_slave_.get(), &modes), path);
  ::cfmakeraw(&modes);
  checked(::tcsetattr(pty_slave_.get(), TCSANOW, &modes), path);
}

Fd SerialLine::connect_guest() {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  guest_ = std::move(ours);
  never_block(guest_);
  typed_.clear();
  return std::move(theirs);
}

void SerialLine::watch(Poller& poller) {
  if (guest_) {
    poller.watch(guest_.get(), POLLIN | (typed_.empty() ? 0 : POLLOUT), [this](int) {
      write_guest();
      read_guest();
    });
  }
  if (user_) {
    const int events = (typed_.empty() ? POLLIN : 0) | (printed_.empty() ? 0 : POLLOUT);
    poller.watch(user_.get(), events, [this](int happened) {
      if ((happened & ~POLLOUT) != 0) read_user();
      write_user();
    });
  } else if (listener_) {
    poller.watch(listener_.get(), POLLIN, [this](int) {
      user_ = Fd{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    });
  }
}

void SerialLine::drain() {
  while (guest_ && read_guest()) write_user();
}

bool SerialLine::read_guest() {
  const std::string text = read_some(guest_);
  std::erase_if(files_, [&](const Fd& file) {
    try {
      write_all(file.get(), bytes_of_text(text), "the console's file takes no more");
      return false;
    } catch (const Error& error) {
      say(error.what());
      return true;
    }
  });
  printed_ += text;
  if (printed_.size() > kMostKept) printed_.erase(0, printed_.size() - kMostKept);
  if (!guest_) typed_.clear();
  return !text.empty();
}

void SerialLine::write_guest() {
  if (!typed_.empty() && !write_some(guest_, typed_)) typed_.clear();
}

void SerialLine::read_user() {
  for (const char key : read_some(user_)) {
    // Doubled, it is an ordinary key: the right to use a console is not the right to end a domain.
    if (guest_) typed_.append(key == pc::Console::kEscapeKey ? 2 : 1, key);
  }
}

void SerialLine::write_user() {
  if (user_ && !printed_.empty() && !write_some(user_, printed_)) user_ = {};
}

}  // namespace twinvm::libvirt
