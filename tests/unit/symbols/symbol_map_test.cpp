#include "tools/symbols/symbol_map.h"

#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/product.h"
#include "support/scratch.h"

namespace twinvm::test {

// The test program is its own subject: it knows where these are.
std::array<char, kMiB> sample_zeros;
int sample_number = 7;
int sample_overload(int value) { return value + 1; }
int sample_overload(double value) { return static_cast<int>(value) + 2; }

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

bool any_holds(const std::vector<SymbolMap::Extent>& extents, VirtualAddress address) {
  return std::ranges::any_of(extents,
                             [&](auto& extent) { return address - extent.start < extent.size; });
}

TEST(SymbolMap, NamesVariablesOfAProgramThatWasMoved) {
  const SymbolMap symbols{{}};
  const SymbolMap::Label number = symbols.label(own_areas(), where(&sample_number));
  EXPECT_EQ(number.region, "unit_tests");
  EXPECT_EQ(number.section, ".data");
  EXPECT_EQ(number.symbol, "twinvm::test::sample_number");
  EXPECT_THAT(symbols.symbol(own_areas(), number.symbol),
              ElementsAre(Covers(where(&sample_number), sizeof sample_number)));
  EXPECT_THAT(symbols.symbol(own_areas(), "twinvm::test::sample_num"), IsEmpty());
  EXPECT_EQ(symbols.symbol(own_areas(), "twinvm::test::sample_overload").size(), 2);
  EXPECT_EQ(symbols.symbol(own_areas(), "twinvm::test::sample_overload(int)").size(), 1);
}

TEST(SymbolMap, CountsZerosWithTheirFile) {
  const SymbolMap symbols{{}};
  const VirtualAddress last = where(&sample_zeros.back());
  EXPECT_EQ(symbols.label(own_areas(), last).symbol, "twinvm::test::sample_zeros");
  EXPECT_TRUE(any_holds(symbols.section(own_areas(), ".bss"), last));
  EXPECT_TRUE(any_holds(symbols.region(own_areas(), "unit_tests"), last));
  EXPECT_FALSE(any_holds(symbols.region(own_areas(), "anonymous"), last));
}

TEST(SymbolMap, LooksInLibraries) {
  const SymbolMap symbols{{}};
  const std::vector<SymbolMap::Extent> found = symbols.symbol(own_areas(), "mkdtemp");
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].start, where(&::mkdtemp));
  EXPECT_EQ(symbols.label(own_areas(), found[0].start + 1).region, "libc.so.6");
}

TEST(SymbolMap, GivesSourceLinesOfAFixedProgram) {
  const Scratch scratch;
  const std::string source = scratch.write("fixed.c", "\n\nvoid _start(void) { for (;;); }\n");
  ASSERT_EQ(run({{"cc", "-g", "-static", "-nostdlib", "-o", scratch / "fixed", source}}).status, 0);
  const std::vector<Area> areas{{VirtualAddress{0x400000}, 3 * kPageSize, scratch / "fixed"}};
  const SymbolMap symbols{{}};
  const SymbolMap::Label label = symbols.label(areas, symbols.symbol(areas, "_start").at(0).start);
  EXPECT_EQ(label.section, ".text");
  EXPECT_EQ(label.source, source + ":3");
}

TEST(SymbolMap, KnowsOnlyTheRegionOfAFileThatIsGoneOrNotCode) {
  const Scratch scratch;
  const std::vector<Area> areas{
      {VirtualAddress{0x1000}, kPageSize, scratch / "gone"},
      {VirtualAddress{0x2000}, kPageSize, scratch.write("cut", "\177ELF\2\1\1")},
      {VirtualAddress{0x3000}, kPageSize, "[heap]"}};
  const SymbolMap symbols{{}};
  EXPECT_EQ(symbols.label(areas, VirtualAddress{0x1000}).region, "gone");
  EXPECT_EQ(symbols.label(areas, VirtualAddress{0x2000}).region, "cut");
  EXPECT_EQ(symbols.label(areas, VirtualAddress{0x3fff}).region, "heap");
  EXPECT_EQ(symbols.label(areas, VirtualAddress{0x4000}).region, "");
  EXPECT_THAT(symbols.section(areas, ".text"), IsEmpty());
}

TEST(SymbolMap, LetsAKernelsSymbolsReachToTheNextWithinTheirArea) {
  const VirtualAddress text{0xffffffff81000000};
  const SymbolMap symbols{
      {{"last", text + 0x200}, {"_stext", text}, {"startup", text}, {"_etext", text + 0x100}}};
  const std::vector<Area> areas{{text, kPageSize, "[kernel]"},
                                {text + kMiB, kPageSize, "[kernel]"}};
  EXPECT_EQ(symbols.label(areas, text + 0xff).symbol, "startup");
  EXPECT_EQ(symbols.label(areas, text + 0xff).section, ".text");
  EXPECT_EQ(symbols.label(areas, text + kMiB).symbol, "");
  EXPECT_THAT(symbols.symbol(areas, "last"), ElementsAre(Covers(text + 0x200, kPageSize - 0x200)));
  EXPECT_THAT(symbols.section(areas, ".text"), ElementsAre(Covers(text, 0x100)));
}

}  // namespace
}  // namespace twinvm::test
