#include "platforms/process/memory/regions.h"

#include <gtest/gtest.h>

#include <random>

#include "support/seed.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kPages = 48;

Range pages(std::uint64_t first, std::uint64_t count) {
  return Range::of(VirtualAddress{first * kPageSize}, count * kPageSize);
}

TEST(Regions, AgreeWithAModelOfSinglePages) {
  std::mt19937_64 random{test::seed()};
  Regions regions;
  std::array<std::optional<Region>, kPages> model;
  for (int step = 0; step < 2000; ++step) {
    const std::uint64_t first = random() % kPages;
    const std::uint64_t count = 1 + random() % std::min<std::uint64_t>(12, kPages - first);
    Region region{pages(first, count), random() % 2 == 0 ? PROT_READ : PROT_NONE};
    if (random() % 2 == 0) {
      region.file = Handle{7};
      region.offset = (first + random() % 2) * kPageSize;
    }
    const bool erases = random() % 3 == 0;
    erases ? regions.erase(region.range) : regions.assign(region);
    for (std::uint64_t page = first; page < first + count; ++page) {
      model.at(page) = erases ? std::nullopt : std::optional{region.part(pages(page, 1))};
    }

    for (std::uint64_t page = 0; page < kPages; ++page) {
      const Region* found = regions.find(pages(page, 1).start);
      ASSERT_EQ(found != nullptr ? std::optional{found->part(pages(page, 1))} : std::nullopt,
                model.at(page));
    }
  }
}

TEST(Regions, JoinNeighboursOnlyIfTheyContinueEachOther) {
  Regions regions;
  regions.assign({pages(1, 1), PROT_READ, Handle{7}, 0});
  regions.assign({pages(3, 1), PROT_READ, Handle{7}, 2 * kPageSize});
  regions.assign({pages(4, 1), PROT_READ, Handle{7}, 0});
  regions.assign({pages(2, 1), PROT_READ, Handle{7}, kPageSize});
  ASSERT_EQ(regions.all().size(), 2);
  EXPECT_EQ(regions.all().front().range, pages(1, 3));
}

TEST(Regions, FindTheLowestGapThatFits) {
  Regions regions;
  regions.assign({pages(1, 1)});
  regions.assign({pages(3, 2)});
  const Range area = pages(1, 11);
  EXPECT_EQ(regions.find_free(area, kPageSize, kPageSize), pages(2, 1).start);
  EXPECT_EQ(regions.find_free(area, 2 * kPageSize, kPageSize), pages(5, 1).start);
  EXPECT_EQ(regions.find_free(area, kPageSize, 4 * kPageSize), pages(8, 1).start);
  EXPECT_EQ(regions.find_free(area, 8 * kPageSize, kPageSize), std::nullopt);
}

}  // namespace
}  // namespace twinvm::process
