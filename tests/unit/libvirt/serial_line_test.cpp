#include "tools/libvirt/serial_line.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <csignal>

#include "support/loopback.h"
#include "support/scratch.h"
#include "support/seed.h"

namespace twinvm::libvirt {
namespace {

class SerialLines : public testing::Test {
 protected:
  SerialLines() { std::signal(SIGPIPE, SIG_IGN); }

  void open(const Chardev& chardev) { guest_ = line_.emplace(chardev).connect_guest(); }

  Fd open_pty() const {
    return open_file(line_->description().substr(std::strlen("pty:")), O_RDWR | O_NOCTTY);
  }

  void turn() {
    Poller poller;
    line_->watch(poller);
    poller.wait_until(Clock::now() + 1ms);
  }

  void print(std::string_view text) {
    write_all(guest_.get(), bytes_of_text(text), "the console");
    line_->drain();
  }

  std::string read_until(const Fd& from, std::string_view end) {
    std::string text;
    for (const Instant limit = Clock::now() + 30s; !text.ends_with(end) && Clock::now() < limit;) {
      turn();
      text += test::receive(from, 0ms);
    }
    return text;
  }

  test::Scratch scratch_;
  std::optional<SerialLine> line_;
  Fd guest_;
};

TEST_F(SerialLines, APtyIsRawAndHasNoKeyThatEndsTheGuest) {
  open({.kind = Chardev::Kind::pty});
  const Fd user = open_pty();
  print("a\n\x03.");
  EXPECT_EQ(read_until(user, "."), "a\n\x03.");
  write_all(user.get(), bytes_of_text("\r\n\x01x."), "the pty");
  EXPECT_EQ(read_until(guest_, "."), "\r\n\x01\x01x.");
}

TEST_F(SerialLines, WithNoReaderKeepTheLatestAndLogAll) {
  open({.kind = Chardev::Kind::pty, .log = Place{.path = scratch_ / "log"}});
  const std::string text = test::random_bytes(kMiB, test::seed());
  for (std::size_t at = 0; at < text.size(); at += kKiB) print(text.substr(at, kKiB));
  EXPECT_TRUE(scratch_.read("log") == text);

  const std::string latest = text.substr(text.size() - SerialLine::kMostKept);
  const std::string seen = read_until(open_pty(), latest);
  EXPECT_TRUE(seen.ends_with(latest));
  EXPECT_LT(seen.size(), text.size() / 2);
}

TEST_F(SerialLines, ASocketServesOneUserAfterAnotherAndOutlastsAGuest) {
  open({.kind = Chardev::Kind::socket, .place = {.path = scratch_ / "socket"}});
  for (const std::string text : {"first.", "second."}) {
    const Fd user = control::connect_to(scratch_ / "socket");
    write_all(user.get(), bytes_of_text(text), "the socket");
    EXPECT_EQ(read_until(guest_, "."), text);
    print(text);
    EXPECT_EQ(read_until(user, "."), text);
    guest_ = line_->connect_guest();
  }
}

TEST_F(SerialLines, AFileIsAppendedToOrReplaced) {
  const std::string path = scratch_.write("file", "old ");
  for (const bool append : {true, false}) {
    open({.kind = Chardev::Kind::file, .place = {.path = path, .append = append}});
    print("new");
    EXPECT_EQ(scratch_.read("file"), append ? "old new" : "new");
  }
}

}  // namespace
}  // namespace twinvm::libvirt
