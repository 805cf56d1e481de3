// What a guest in the nested host shares with processes of the real one.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "base/error.h"
#include "support/product.h"
#include "support/scratch.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class LongNestedSharing : public testing::Test {
 protected:
  /// A script that runs out here, with `guest` as a command.
  Command script(const std::string& text) const {
    return {.arguments = {"bash", "-c", R"(guest() { "$0" exec --host nested -- "$@"; }; )" + text,
                          twinvm_binary()},
            .directory = scratch_.path(),
            .timeout = 10min};
  }

  Scratch scratch_;
};

TEST_F(LongNestedSharing, InputThatIsNotReadIsLeftForTheNextReader) {
  const Outcome outcome =
      run(script("seq 100000 | { guest true; guest head -c 200000 | cksum; cksum; } >there;"
                 "seq 100000 | { head -c 200000 | cksum; cksum; } >here"));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(scratch_.read("there"), scratch_.read("here"));
}

TEST_F(LongNestedSharing, ANamedPipeIsRefused) {
  const Outcome outcome = run(
      script("mkfifo pipe; guest sh -c 'read a <$0; echo $a; echo lost 1<>pipe' <(echo passed)"));
  EXPECT_EQ(outcome.status, status::kFailure);
  EXPECT_EQ(outcome.out, "passed\n");
  EXPECT_THAT(outcome.err, HasSubstr("pipe is a named pipe"));
}

TEST_F(LongNestedSharing, AReadSeesWhatAnotherProcessStoresThroughAMapping) {
  const Fd file = open_file(scratch_.write("shared", "0\n"), O_RDWR);
  auto* page = static_cast<char*>(::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, file.get(), 0));
  *page = '1';  // Only the first store to a page changes the file's time.
  Running guest{script(R"(guest lua5.4 -e 'f = io.open("shared") f:setvbuf("no")
      repeat f:seek("set") print(f:read()) io.stdout:flush() until not io.read()')")};
  ASSERT_TRUE(guest.await("1\n")) << guest.err();
  *page = '2';
  guest.send("again\n");
  EXPECT_EQ(guest.finish().out, "1\n2\n");
  ::munmap(page, 1);
}

TEST_F(LongNestedSharing, ALinkThatIsChangedOutsideIsFollowedAtOnce) {
  scratch_.write("old", "old");
  scratch_.write("new", "new");
  std::filesystem::create_symlink("old", scratch_ / "link");
  Running guest{script(R"(guest lua5.4 -e 'repeat
      print(io.open("link"):read()) io.stdout:flush() until not io.read()')")};
  ASSERT_TRUE(guest.await("old\n")) << guest.err();
  std::filesystem::remove(scratch_ / "link");
  std::filesystem::create_symlink("new", scratch_ / "link");
  guest.send("again\n");
  EXPECT_EQ(guest.finish().out, "old\nnew\n");
}

TEST_F(LongNestedSharing, AWriteIsAppendedOnlyWhileItsDescriptorSaysSo) {
  scratch_.write("file", "abc");
  const Outcome outcome = run(script(R"(guest perl -MFcntl -e 'open F, ">>", "file";
      fcntl F, F_SETFL, 0; sysseek F, 0, 0; syswrite F, "A";
      fcntl F, F_SETFL, O_APPEND; syswrite F, "d"')"));
  EXPECT_EQ(scratch_.read("file"), "Abcd") << outcome;
}

TEST_F(LongNestedSharing, RandomStepsWithFilesAgreeWithTheNativeRun) {
  const Outcome outcome = run(script(fmt::format(
      R"(mkdir a b c; (cd a; {0} >out); (cd b; guest {0} >out); (cd c; "$0" nested -- {0} >out)
         diff -r a b && diff -r a c && test -s a/out)",
      fmt::format("{} {} 1500", guest_program("file_shuffle"), seed()))));
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(LongNestedSharing, AGuestIsStoppedBeforeItHarmsADatabaseThatIsInUse) {
  Running other{script("sqlite3 -init /dev/null db")};
  other.send("PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES(1); SELECT 'ok';\n");
  ASSERT_TRUE(other.await("ok\n")) << other.err();
  const Outcome outcome = run(script("guest sqlite3 db 'INSERT INTO t VALUES(2)'"));
  EXPECT_EQ(outcome.status, status::kFailure);
  EXPECT_THAT(outcome.err, HasSubstr("stopped before writing to " + (scratch_ / "db-shm")));
  other.send("INSERT INTO t VALUES(3); PRAGMA integrity_check; SELECT sum(x) FROM t;\n");
  EXPECT_EQ(other.finish().out, "wal\nok\nok\n4\n");
}

TEST_F(LongNestedSharing, SyncReachesTheRealHost) {
  const Outcome outcome = run(script(R"(gdb -nx -batch -ex 'catch syscall sync' -ex run \
      --args "$0" exec --host nested -- sync -f .)"));
  EXPECT_THAT(outcome.out, HasSubstr("call to syscall sync")) << outcome;
}

TEST_F(LongNestedSharing, OutputToADeviceThatIsNotThereFails) {
  const Outcome outcome =
      run(script("guest sh -c 'echo fine >/dev/null && echo lost >/dev/absent'"));
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("/dev/absent"));
}

}  // namespace
}  // namespace twinvm::test
