// The encodings are GNU as's.

#include <gtest/gtest.h>

#include "backends/x86/emitter.h"

namespace twinvm::x86 {
namespace {

constexpr VirtualAddress kStart{0x1000};

std::optional<Instruction> decode_before_nops(Bytes code) {
  code.resize(2 * kLongestInstruction, 0x90);
  return Decoder{}.decode(code, kStart);
}

TEST(Vex, MeasuresWhatCapstoneDoesNotKnow) {
  for (const Bytes& code : std::vector<Bytes>{
           {0xc5, 0xf8, 0x77},                          // vzeroupper
           {0xc4, 0xe1, 0xec, 0x4a, 0xd9},              // kaddq k3, k2, k1
           {0x62, 0xa3, 0xed, 0x40, 0x25, 0xd9, 0x96},  // vpternlogq zmm19, zmm18, zmm17, 0x96
           {0x62, 0xf1, 0x75, 0x48, 0x72, 0xc2, 0x05},  // vprord zmm1, zmm2, 5
           {0x62, 0xf2, 0x6d, 0x48, 0x50, 0x4c, 0x24, 0x01},  // vpdpbusd zmm1, zmm2, [rsp + 64]
           {0x62, 0xf5, 0x6c, 0x48, 0x58, 0xcb},              // vaddph zmm1, zmm2, zmm3
           {0x64, 0x62, 0xf1, 0x7c, 0x48, 0x10, 0x08}}) {     // vmovups zmm1, fs:[rax]
    const auto instruction = decode_before_nops(code);
    ASSERT_TRUE(instruction) << testing::PrintToString(code);
    EXPECT_EQ(instruction->size, code.size()) << testing::PrintToString(code);
    EXPECT_FALSE(Decoder{}.decode(ByteView{code}.first(code.size() - 1), kStart));
  }
  EXPECT_FALSE(decode_before_nops({0x62, 0xf4, 0x7c, 0x18, 0x01, 0xc0}));  // APX's add.
}

TEST(Vex, MovesAnOperandThatIsRelativeToAnImmediate) {
  // vpternlogd zmm0, zmm1, [rip + 0x10], 5
  Emitter out{kStart + 0x100};
  out.relocate(decode_before_nops({0x62, 0xf3, 0x75, 0x48, 0x25, 0x05, 0x10, 0, 0, 0, 5}).value());
  EXPECT_EQ(out.code(), (Bytes{0x62, 0xf3, 0x75, 0x48, 0x25, 0x05, 0x10, 0xff, 0xff, 0xff, 5}));
}

}  // namespace
}  // namespace twinvm::x86
