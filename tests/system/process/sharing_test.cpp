// A file that the guest has mapped while another process uses it.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>

#include <thread>

#include "system/process/modes.h"

namespace twinvm::test {
namespace {

class SharedFile : public InEachMode {
 protected:
  static constexpr std::size_t kSize = 256 * kKiB;

  Command puppet() const {
    return {.arguments = {guest_program("mapping_puppet"), path_}, .directory = scratch.path()};
  }

  /// Returns once the puppet has obeyed, with the byte at `offset` as it sees it.
  static int ask(Running& process, const std::string& orders, int offset = 0) {
    process.send(fmt::format("{} say {} 0\n", orders, offset));
    if (!process.await(" is ") || !process.await(".\n")) return -1;
    return std::stoi(process.out().substr(process.out().rfind(' ')));
  }

  Fd opened() const { return open_file(path_, O_RDWR); }
  void put(off_t offset, char byte) const {
    ASSERT_EQ(::pwrite(opened().get(), &byte, 1, offset), 1);
  }
  char byte_at(std::size_t offset) const { return scratch.read("shared")[offset]; }
  long counter(std::size_t offset = 0) const { return load<long>(read_file(path_), offset); }

  void expect_stop(const Outcome& outcome) const {
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, testing::HasSubstr("stopped before writing to " + path_));
  }

 private:
  std::string path_ = scratch.write("shared", std::string(kSize, '\0'));
};
IN_EACH_MODE(SharedFile);

TEST_P(SharedFile, KeepsAnothersWriteToTheSameWord) {
  Running guest{wrapped(puppet())};
  ASSERT_EQ(ask(guest, "store 0 1"), 1);
  put(1, 2);
  EXPECT_EQ(ask(guest, "store 2 3", 1), 2);
  put(3, 4);
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(counter(), 0x04030201);
}

TEST_P(SharedFile, TakesTurnsWithAnotherMapping) {
  Running guest{wrapped(puppet())};
  Running other{puppet()};
  for (int turn = 1; turn < 9; ++turn) {
    const std::string orders = fmt::format("store {0} {0} store 100000 {0}", turn);
    EXPECT_EQ(ask(turn % 2 == 0 ? guest : other, orders, turn - 1), turn - 1);
  }
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(byte_at(100000), 8);
}

TEST_P(SharedFile, HasTheStoresOnceALockIsGivenUpOrAFileRenamed) {
  Running guest{wrapped(puppet())};
  const Fd file = opened();
  const auto meanwhile = [&](const std::string& orders, const std::function<void()>& await) {
    const int value = byte_at(0) + 1;
    guest.send(fmt::format("store 0 {0} {1} spin 9 {0}\n", value, orders));
    ASSERT_TRUE(guest.flush());
    await();
    char seen = 0;
    ASSERT_EQ(::pread(file.get(), &seen, 1, 0), 1);
    EXPECT_EQ(seen, value) << orders;
    put(9, static_cast<char>(value));
  };
  ASSERT_EQ(ask(guest, "flock 1 0 lock 1 0 remap 0 0"), 0);
  struct flock whole {
    .l_type = F_WRLCK
  };
  EXPECT_LT(::fcntl(file.get(), F_SETLK, &whole), 0) << "munmap has dropped the lock";
  meanwhile("lock 0 0", [&] { ::fcntl(file.get(), F_SETLKW, &whole); });
  meanwhile("flock 0 0", [&] { ::flock(file.get(), LOCK_EX); });
  scratch.write("old", "");
  meanwhile("rename 0 0", [&] {
    for (const Instant limit = Clock::now() + 60s; Clock::now() < limit;) {
      if (std::filesystem::exists(scratch / "new")) return;
      std::this_thread::sleep_for(1ms);
    }
  });
  EXPECT_EQ(guest.finish().status, 0);
}

TEST_P(SharedFile, CountsRightUnderALock) {
  Running guest{wrapped(puppet())};
  Running other{puppet()};
  for (const char* orders : {"count 50 0", "count 50 1"}) {
    guest.send(fmt::format("{} say 1 0\n", orders));
    ASSERT_TRUE(guest.flush());
    while (counter() % 100 == 0 && guest.flush()) std::this_thread::yield();
    ASSERT_GE(ask(other, orders), 0);
    ASSERT_TRUE(guest.await(".\n")) << guest.err();
  }
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(counter(), 200);
  EXPECT_EQ(counter(kSize / 2), 200);
}

TEST_P(SharedFile, WakesAGuestThatWaitsOnIt) {
  Running guest{wrapped(puppet())};
  Running other{puppet()};
  guest.send("store 0 1 wait 4 0 say 4 0\n");
  ASSERT_TRUE(guest.flush());
  ASSERT_EQ(ask(other, "spin 0 1 store 4 7 wake 4 0"), 1);
  EXPECT_TRUE(guest.await("4 is 7."));
  guest.send("wake 4 0\n");
  expect_stop(guest.finish());
}

TEST_P(SharedFile, IsRolledBackAndWatchedAgainByAResume) {
  const Arguments saving{"--checkpoint-dir", scratch / "saves", "--qmp", scratch / "qmp"};
  {
    Running first{wrapped(puppet(), saving)};
    ASSERT_EQ(ask(first, "store 0 1"), 1);
    ASSERT_EQ(run({.arguments = {twinvm_binary(), "ctl", scratch / "qmp", "checkpoint"}}).status,
              0);
    ASSERT_EQ(ask(first, "store 0 2 store 1 2"), 2);
  }
  Running guest{{.arguments = {twinvm_binary(), "resume", scratch / "saves"}}};
  ASSERT_EQ(ask(guest, "store 2 3"), 1) << guest.err();
  put(3, 4);
  EXPECT_EQ(ask(guest, "", 3), 4);
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(counter(), 0x04030001);
}

TEST_P(SharedFile, StopsAGuestThatRacesWithAnotherMapping) {
  Running guest{wrapped(puppet())};
  Running other{puppet()};
  other.send("say 0 0 race 1000000000000 0\n");
  ASSERT_TRUE(other.await(".\n"));
  guest.send("store 4096 1 race 1000000 0\n");
  expect_stop(guest.finish());
  EXPECT_EQ(byte_at(4096), 0);
}

}  // namespace
}  // namespace twinvm::test
