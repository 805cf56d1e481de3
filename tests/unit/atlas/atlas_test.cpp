#include "atlas/atlas.h"

#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/product.h"
#include "support/scratch.h"

namespace twinvm::test {

// The test program is its own subject: it knows where these are.
std::array<char, kMiB> atlas_zeros;
int atlas_number = 7;
int atlas_overload(int value) { return value + 1; }
int atlas_overload(double value) { return static_cast<int>(value) + 2; }

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<Area> own_areas() {
  std::vector<Area> areas;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields{line};
    Area area;
    std::uint64_t end = 0;
    char dash = 0;
    std::string skipped;
    fields >> std::hex >> area.start.value >> dash >> end >> skipped >> area.offset >> skipped >>
        skipped >> std::ws;
    if (!std::getline(fields, area.name)) area.name = "[anonymous]";
    area.size = end - area.start.value;
    areas.push_back(area);
  }
  return areas;
}

VirtualAddress where(auto* pointer) {
  return VirtualAddress{reinterpret_cast<std::uintptr_t>(pointer)};
}

MATCHER_P2(Covers, start, size, "") {
  return arg.start == start && arg.size == std::uint64_t(size);
}

bool any_holds(const std::vector<Atlas::Extent>& extents, VirtualAddress address) {
  return std::ranges::any_of(extents,
                             [&](auto& extent) { return address - extent.start < extent.size; });
}

TEST(Atlas, NamesVariablesOfAProgramThatWasMoved) {
  const Atlas atlas{{}};
  const Atlas::Label number = atlas.label(own_areas(), where(&atlas_number));
  EXPECT_EQ(number.region, "unit_tests");
  EXPECT_EQ(number.section, ".data");
  EXPECT_EQ(number.symbol, "twinvm::test::atlas_number");
  EXPECT_THAT(atlas.symbol(own_areas(), number.symbol),
              ElementsAre(Covers(where(&atlas_number), sizeof atlas_number)));
  EXPECT_THAT(atlas.symbol(own_areas(), "twinvm::test::atlas_num"), IsEmpty());
  EXPECT_EQ(atlas.symbol(own_areas(), "twinvm::test::atlas_overload").size(), 2);
  EXPECT_EQ(atlas.symbol(own_areas(), "twinvm::test::atlas_overload(int)").size(), 1);
}

TEST(Atlas, CountsZerosWithTheirFile) {
  const Atlas atlas{{}};
  const VirtualAddress last = where(&atlas_zeros.back());
  EXPECT_EQ(atlas.label(own_areas(), last).symbol, "twinvm::test::atlas_zeros");
  EXPECT_TRUE(any_holds(atlas.section(own_areas(), ".bss"), last));
  EXPECT_TRUE(any_holds(atlas.region(own_areas(), "unit_tests"), last));
  EXPECT_FALSE(any_holds(atlas.region(own_areas(), "anonymous"), last));
}

TEST(Atlas, LooksInLibraries) {
  const Atlas atlas{{}};
  const std::vector<Atlas::Extent> found = atlas.symbol(own_areas(), "mkdtemp");
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].start, where(&::mkdtemp));
  EXPECT_EQ(atlas.label(own_areas(), found[0].start + 1).region, "libc.so.6");
}

TEST(Atlas, GivesSourceLinesOfAFixedProgram) {
  const Scratch scratch;
  const std::string source = scratch.write("fixed.c", "\n\nvoid _start(void) { for (;;); }\n");
  ASSERT_EQ(run({{"cc", "-g", "-static", "-nostdlib", "-o", scratch / "fixed", source}}).status, 0);
  const std::vector<Area> areas{{VirtualAddress{0x400000}, 3 * kPageSize, scratch / "fixed"}};
  const Atlas atlas{{}};
  const Atlas::Label label = atlas.label(areas, atlas.symbol(areas, "_start").at(0).start);
  EXPECT_EQ(label.section, ".text");
  EXPECT_EQ(label.source, source + ":3");
}

TEST(Atlas, KnowsOnlyTheRegionOfAFileThatIsGoneOrNotCode) {
  const Scratch scratch;
  const std::vector<Area> areas{
      {VirtualAddress{0x1000}, kPageSize, scratch / "gone"},
      {VirtualAddress{0x2000}, kPageSize, scratch.write("cut", "\177ELF\2\1\1")},
      {VirtualAddress{0x3000}, kPageSize, "[heap]"}};
  const Atlas atlas{{}};
  EXPECT_EQ(atlas.label(areas, VirtualAddress{0x1000}).region, "gone");
  EXPECT_EQ(atlas.label(areas, VirtualAddress{0x2000}).region, "cut");
  EXPECT_EQ(atlas.label(areas, VirtualAddress{0x3fff}).region, "heap");
  EXPECT_EQ(atlas.label(areas, VirtualAddress{0x4000}).region, "");
  EXPECT_THAT(atlas.section(areas, ".text"), IsEmpty());
}

TEST(Atlas, LetsAKernelsSymbolsReachToTheNextWithinTheirArea) {
  const VirtualAddress text{0xffffffff81000000};
  const Atlas atlas{
      {{"last", text + 0x200}, {"_stext", text}, {"startup", text}, {"_etext", text + 0x100}}};
  const std::vector<Area> areas{{text, kPageSize, "[kernel]"},
                                {text + kMiB, kPageSize, "[kernel]"}};
  EXPECT_EQ(atlas.label(areas, text + 0xff).symbol, "startup");
  EXPECT_EQ(atlas.label(areas, text + 0xff).section, ".text");
  EXPECT_EQ(atlas.label(areas, text + kMiB).symbol, "");
  EXPECT_THAT(atlas.symbol(areas, "last"), ElementsAre(Covers(text + 0x200, kPageSize - 0x200)));
  EXPECT_THAT(atlas.section(areas, ".text"), ElementsAre(Covers(text, 0x100)));
}

}  // namespace
}  // namespace twinvm::test
