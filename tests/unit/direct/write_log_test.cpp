#include "backends/direct/write_log.h"

#include <gtest/gtest.h>

#include <random>

#include "support/seed.h"

namespace twinvm::direct {
namespace {

class DirectWriteLog : public testing::Test {
 protected:
  static constexpr PageNumber kPages = 256 * WriteLog::kFrame;

  DirectWriteLog() { ram_.extend(kPages); }

  /// As a guest does.
  void write(PageNumber page) {
    if (!log_.is_open(page)) {
      ++faults_;
      log_.open(page);
    }
    ASSERT_TRUE(log_.is_open(page));
    ram_.page(page)[0] = 1;
  }

  void close(
      const PageSet& pages, const std::function<void()>& meanwhile = [] {}) {
    log_.close(pages, [&](std::span<const cpu::Pages> /*frames*/) { meanwhile(); });
  }

  std::size_t logged() {
    std::size_t count = 0;
    log_.read().for_each([&](PageNumber /*page*/) { ++count; });
    return count;
  }

  Ram ram_{kPages * kPageSize};
  WriteLog log_{ram_};
  unsigned faults_ = 0;
};

TEST_F(DirectWriteLog, MissesNoWrite) {
  constexpr PageNumber kRange = 3 * WriteLog::kFrame;
  std::mt19937_64 random{test::seed()};
  std::set<PageNumber> written;
  for (int step = 0; step < 3000; ++step) {
    const PageNumber first = random() % kRange;
    const PageNumber end = first + 1 + random() % (random() % 4 == 0 ? 100 : 2);
    const unsigned action = random() % 8;
    PageSet pages;
    for (PageNumber page = first; page < end; ++page) {
      pages.insert(page);
      if (action < 4) write(*written.insert(page).first);
      if (action >= 4 && action < 7) written.erase(page);
    }
    if (action == 4 || action == 5) close(pages);
    if (action == 6) {
      ram_.discard({first, end});
      log_.forget({first, end});
    }
    if (action != 7) continue;
    const PageSet& log = log_.read();
    for (const PageNumber page : written) ASSERT_TRUE(log.contains(page)) << page << " at " << step;
  }
}

TEST_F(DirectWriteLog, FindsAFirstTouchThatRacesWithClosing) {
  write(3);
  close(PageSet{log_.read()}, [&] { ram_.page(9)[0] = 1; });
  EXPECT_TRUE(log_.read().contains(9));
  EXPECT_EQ(logged(), 1U);
}

TEST_F(DirectWriteLog, FreshMemoryTakesNoFaultAndASweepTakesFew) {
  constexpr PageNumber kSwept = 4 * WriteLog::kFrame;
  for (PageNumber page = 0; page < kSwept; ++page) write(page);
  EXPECT_EQ(faults_, 0U);
  close(PageSet{log_.read()});
  EXPECT_EQ(logged(), 0U);
  for (PageNumber page = 0; page < kSwept; ++page) write(page);
  EXPECT_LT(faults_, 20U);
  EXPECT_EQ(logged(), kSwept);
}

TEST_F(DirectWriteLog, LeavesTheProcessMostOfItsMappings) {
  for (PageNumber page = 0; page < kPages; ++page) write(page);
  close(PageSet{log_.read()});
  for (PageNumber page = 0; page < kPages; page += 3) write(page);
  std::size_t borders = 0;
  for (PageNumber page = 1; page < kPages; ++page)
    borders += log_.is_open(page) != log_.is_open(page - 1) ? 1 : 0;
  EXPECT_LT(borders, 33'000U);
  EXPECT_GT(borders, 10'000U);
}

}  // namespace
}  // namespace twinvm::direct
