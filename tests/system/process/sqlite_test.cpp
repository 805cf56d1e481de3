// One database in WAL mode, whose index is shared memory, with the real sqlite3 on both sides.

#include <gmock/gmock.h>

#include <future>

#include "backends/nested/host.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

#define REQUIRE_SHARED_MEMORY() \
  if (nested::inside())         \
  GTEST_SKIP() << "the nested host stops a guest that writes to a shared database"

class SharedDatabase : public InEachMode {
 protected:
  void SetUp() override {
    ASSERT_EQ(query("PRAGMA journal_mode=WAL; CREATE TABLE t(who);"), "wal\n");
  }

  Command shell() const {
    return {.arguments = {"sqlite3", "-init", "/dev/null", "-bail", "-cmd", ".timeout 60000",
                          "-cmd", "PRAGMA synchronous=OFF", scratch / "db"},
            .timeout = 10min};
  }

  std::string query(const std::string& sql) const {
    Command command = shell();
    command.input = sql;
    return run(command).out;
  }

  static std::string commits(int count, std::string_view who) {
    std::string sql;
    while (count-- > 0) sql += fmt::format("INSERT INTO t VALUES('{}');\n", who);
    return sql;
  }

  static void expect_rows(Running& side, const std::string& sql, int rows) {
    side.send(sql + "SELECT 'rows ' || count(*) || '.' FROM t;\n");
    ASSERT_TRUE(side.await(".\n")) << side.err();
    EXPECT_THAT(side.out(), testing::EndsWith(fmt::format("rows {}.\n", rows)));
  }

  void expect_whole(int rows) const {
    EXPECT_EQ(query("PRAGMA integrity_check; SELECT count(*) FROM t;"),
              fmt::format("ok\n{}\n", rows));
  }

  /// Outside, processes come and go while the guest writes.
  void write_at_once(int count) const {
    REQUIRE_SHARED_MEMORY();
    Command guest = shell();
    guest.input = "PRAGMA wal_autocheckpoint=20;\n" + commits(count, "guest");
    auto result = std::async(std::launch::async, [&] { return exec(guest); });
    int outside = 0;
    do {
      query("PRAGMA wal_autocheckpoint=7;\n" + commits(10, "outside"));
      outside += 10;
    } while (result.wait_for(20ms) != std::future_status::ready && outside < 5 * count);
    const Outcome outcome = result.get();
    EXPECT_EQ(outcome.status, 0) << outcome;
    expect_whole(count + outside);
  }
};
IN_EACH_MODE(SharedDatabase);

TEST_P(SharedDatabase, LosesNothingToAGuestThatOnlyReads) {
  Running guest{wrapped(shell())};
  Running other{shell()};
  expect_rows(guest, "", 0);
  expect_rows(other, commits(10, "outside"), 10);
  expect_rows(guest, "", 10);
  expect_rows(other, commits(10, "outside"), 20);
  EXPECT_EQ(other.finish().status, 0);
  EXPECT_EQ(guest.finish().status, 0);
  expect_whole(20);
}

TEST_P(SharedDatabase, IsWrittenInTurns) {
  REQUIRE_SHARED_MEMORY();
  Running guest{wrapped(shell())};
  Running other{shell()};
  for (int rows = 1; rows <= 10; ++rows) {
    expect_rows(rows % 2 == 0 ? other : guest, commits(1, "either"), rows);
  }
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(other.finish().status, 0);
  expect_whole(10);
}

TEST_P(SharedDatabase, IsWrittenAtOnce) { write_at_once(60); }

using LongSharedDatabase = SharedDatabase;
IN_EACH_MODE(LongSharedDatabase);

TEST_P(LongSharedDatabase, IsWrittenAtOnce) { write_at_once(5000); }

}  // namespace
}  // namespace twinvm::test
