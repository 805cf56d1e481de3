// Which processors a stored guest can move between.

#include <gmock/gmock.h>

#include "backends/cpu/xsave_layout.h"
#include "base/format/serial.h"

namespace twinvm::cpu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// With every feature, and the mask registers at this offset of an XSAVE area.
Cpuid processor_with_masks_at(std::uint32_t offset) {
  Cpuid cpuid;
  for (const std::uint32_t number :
       {leaf::kFeatures, leaf::kExtendedFeatures, leaf::kAmdFeatures}) {
    cpuid.entries.push_back({.function = number, .ebx = ~0U, .ecx = ~0U, .edx = ~0U});
  }
  const auto add = [&](std::uint32_t index, std::uint32_t eax, std::uint32_t ebx) {
    cpuid.entries.push_back({leaf::kXsave, index, cpu::CpuidEntry::kHasSubleaves, eax, ebx});
  };
  add(0, 0xe7, offset + 0x640);
  add(2, 0x100, 0x240);
  add(5, 0x40, offset);
  add(6, 0x200, offset + 0x40);
  add(7, 0x400, offset + 0x240);
  return cpuid;
}

TEST(StoredProcessor, MovesBetweenVendorsOnlyWithoutAvx512) {
  const Cpuid amd = processor_with_masks_at(0x340);
  const Cpuid intel = processor_with_masks_at(0x440);
  EXPECT_THAT(missing_features(limit_to(Level::v4, amd), intel), ElementsAre(HasSubstr("layout")));
  EXPECT_THAT(missing_features(limit_to(Level::v3, amd), intel), testing::IsEmpty());
  EXPECT_EQ(limit_to(Level::v3, amd).query(leaf::kXsave).ebx, 832);
}

TEST(StoredProcessor, ALevelThatTheHostLacksIsRefused) {
  const Cpuid host = limit_to(Level::v3, processor_with_masks_at(0x440));
  EXPECT_THAT([&] { limit_to(Level::v4, host); },
              testing::ThrowsMessage<Error>(HasSubstr("avx512f")));
}

TEST(StoredProcessor, HasIntelsLayoutOnIntel) {
  VectorState state{.in_use = 0xe7};
  state.avx512.masks[1] = 7;
  const XsaveLayout layout{processor_with_masks_at(0x440)};
  const Bytes area = layout.pack(state);
  EXPECT_EQ(area.size(), 0xa80);
  EXPECT_EQ(area[0x448], 7);
  EXPECT_EQ(layout.unpack(area).avx512, state.avx512);
}

TEST(StoredProcessor, HasAvx512StateFromFormat2) {
  CpuState state;
  const Checksum without = state.checksum();
  state.vector.avx512.more_zmm[15][63] = 1;
  EXPECT_NE(state.checksum(), without);
  EXPECT_EQ(serialise_as(1, state.vector).size(), 832);
  CpuState restored;
  deserialise(serialise(state), restored);
  EXPECT_EQ(difference(state, restored), "");
}

}  // namespace
}  // namespace twinvm::cpu
