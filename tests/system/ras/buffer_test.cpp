#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <fstream>

#include "base/error.h"
#include "support/events.h"
#include "support/product.h"
#include "support/scratch.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

/// Damages the marked text of guest/tests/kept_data in the monitor's own memory.
class DamagedBuffer : public testing::Test {
 protected:
  static constexpr std::size_t kMarkSize = 32;

  static std::string mark() {
    std::string text;
    for (std::size_t i = 0; i < kMarkSize; ++i) text += static_cast<char>('A' + i * 7 % 26);
    return text;
  }

  /// Flips a bit at each of these places in every copy of the mark. Returns how many there were.
  static unsigned flip_in(pid_t pid, const std::vector<std::size_t>& places) {
    constexpr std::uint64_t kLargerThanAnyHeap = 128 * kMiB;
    const Fd memory = open_file(fmt::format("/proc/{}/mem", pid), O_RDWR);
    std::ifstream maps{fmt::format("/proc/{}/maps", pid)};
    const std::string wanted = mark();
    unsigned copies = 0;
    for (std::string line; std::getline(maps, line);) {
      const std::uint64_t start = std::stoull(line, nullptr, 16);
      const std::uint64_t size = std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - start;
      if (line.find(" rw-p ") == std::string::npos || size > kLargerThanAnyHeap) continue;
      std::string bytes(size, 0);
      if (::pread(memory.get(), bytes.data(), size, static_cast<off_t>(start)) <= 0) continue;
      for (auto at = bytes.find(wanted); at != std::string::npos; at = bytes.find(wanted, at + 1)) {
        for (const std::size_t place : places) {
          const char flipped = static_cast<char>(wanted[place] ^ 4);
          EXPECT_EQ(::pwrite(memory.get(), &flipped, 1, start + at + place), 1);
        }
        ++copies;
      }
    }
    return copies;
  }

  Command guest(const std::string& where, Arguments options) const {
    // With no checkpoint, the image has no copy of the mark.
    options.insert(options.end(), {"--events", scratch_ / "events", "--interval", "1h", "--core",
                                   "none", "--memory", "256M"});
    return under_exec(
        {.arguments = {guest_program("kept_data"), where}, .directory = scratch_.path()}, options);
  }

  static std::string right_output() {
    return run({.arguments = {guest_program("kept_data"), "output"}, .input = "\n"}).out;
  }

  /// The reader takes nothing until the damage is done.
  Outcome with_damaged_output(const std::vector<std::size_t>& places, bool let_it_end) const {
    checked(::mkfifo((scratch_ / "fifo").c_str(), S_IRWXU), "mkfifo");
    const Fd reader = open_file(scratch_ / "fifo", O_RDONLY | O_NONBLOCK);
    Command command = guest("output", {});
    command.arguments.insert(command.arguments.begin(), {"sh", "-c", "exec \"$@\" >fifo", "sh"});
    Running running{command};
    EXPECT_TRUE(running.await_error("ready\n"));
    EXPECT_GT(flip_in(running.pid(), places), 0U);
    if (let_it_end) running.send("\n");
    EXPECT_TRUE(running.flush());

    ::fcntl(reader.get(), F_SETFL, 0);
    std::string out;
    std::array<char, 4096> piece{};
    for (ssize_t count = 0; (count = ::read(reader.get(), piece.data(), piece.size())) > 0;) {
      out.append(piece.data(), count);
    }
    Outcome outcome = running.wait();
    outcome.out = out;
    return outcome;
  }

  Outcome with_damaged_overlay(const std::string& mode,
                               const std::vector<std::size_t>& places) const {
    Running running{guest("file", {"--overlay", "--mode", mode})};
    EXPECT_TRUE(running.await_error("ready\n"));
    EXPECT_GT(flip_in(running.pid(), places), 0U);
    running.send("\n");
    return running.finish();
  }

  void expect_repair(const Outcome& outcome, const std::string& buffer) const {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(outcome.out == right_output());
    EXPECT_TRUE(
        has_error(scratch_.read("events"), "corrected", "buffer", "repaired", {{"name", buffer}}));
  }

  void expect_end(const Outcome& outcome, const std::string& buffer) const {
    EXPECT_EQ(outcome.status, 123) << outcome.err;
    EXPECT_TRUE(right_output().starts_with(outcome.out));
    EXPECT_THAT(outcome.err, testing::HasSubstr(buffer + " buffer"));
    EXPECT_TRUE(
        has_error(scratch_.read("events"), "fatal", "buffer", "stopped", {{"name", buffer}}));
  }

  Scratch scratch_;
};

TEST_F(DamagedBuffer, AFlipInQueuedOutputIsRepaired) {
  expect_repair(with_damaged_output({5}, true), "output");
}

TEST_F(DamagedBuffer, WorseDamageToQueuedOutputEndsEvenAGuestThatWaits) {
  expect_end(with_damaged_output({5, 22}, false), "output");
}

TEST_F(DamagedBuffer, WorseDamageToQueuedOutputIsFoundAfterTheGuestHasEnded) {
  expect_end(with_damaged_output({5, 22}, true), "output");
}

class DamagedOverlay : public DamagedBuffer, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(, DamagedOverlay, both_modes(), parameter_name);

TEST_P(DamagedOverlay, AFlipIsRepaired) {
  expect_repair(with_damaged_overlay(GetParam(), {5}), "overlay");
}

TEST_P(DamagedOverlay, WorseDamageEndsTheRun) {
  expect_end(with_damaged_overlay(GetParam(), {5, 22}), "overlay");
}

}  // namespace
}  // namespace twinvm::test
