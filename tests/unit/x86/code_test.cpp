// The emitter and the traps, judged by what Capstone reads back.

#include <gtest/gtest.h>

#include "backends/x86/emitter.h"
#include "backends/x86/unstable.h"

namespace twinvm::x86 {
namespace {

constexpr VirtualAddress kHere{0x1000};
constexpr VirtualAddress kElsewhere{0x9000};

std::string listing(const Emitter& out, VirtualAddress origin) {
  Decoder decoder;
  std::string text;
  for (std::size_t at = 0; at < out.code().size();) {
    const ByteView rest = ByteView{out.code()}.subspan(at);
    text += decoder.disassemble(rest, origin + at) + "; ";
    at += decoder.decode(rest, origin + at).value().size;
  }
  return text;
}

std::string relocated(const Bytes& code) {
  Emitter out{kElsewhere};
  out.relocate(Decoder{}.decode(code, kHere).value());
  return listing(out, kElsewhere);
}

TEST(Emitter, EncodesTheAwkwardRegisters) {
  Emitter out{kHere};
  out.lea(Gpr::rcx, Gpr::rsp, Gpr::rcx);
  out.lea(Gpr::rcx, Gpr::r13, Gpr::rcx);
  out.mov(Gpr::r9, 5);
  out.movups(out.here(), 9);
  out.vextractf128_high(out.here(), 12);
  EXPECT_EQ(listing(out, kHere),
            "lea rcx, [rsp + rcx]; lea rcx, [r13 + rcx]; movabs r9, 5; "
            "movups xmmword ptr [rip - 8], xmm9; vextractf128 xmmword ptr [rip - 0xa], ymm12, 1; ");
}

TEST(Emitter, RelocationKeepsTargets) {
  EXPECT_EQ(relocated({0x75, 0xfe}), "jne 0x1000; ");
  EXPECT_EQ(relocated({0x0f, 0x84, 0, 1, 0, 0}), "je 0x1106; ");
  EXPECT_EQ(relocated({0xe2, 0xfe}), "loop 0x9004; jmp 0x9009; jmp 0x1000; ");
  EXPECT_EQ(relocated({0x83, 0x3d, 0x10, 0, 0, 0, 7}), "cmp dword ptr [rip - 0x7ff0], 7; ");
}

TEST(Emitter, NoticesWhatIsOutOfReach) {
  Emitter out{kHere};
  out.jmp(kHere + 3 * kGiB);
  EXPECT_FALSE(out.in_reach());
}

TEST(Decoder, RefusesToMoveWhatKnowsItsAddress) {
  Decoder decoder;
  for (const Bytes& code :
       {Bytes{0xe8, 0, 0, 0, 0}, {0x0f, 0x05}, {0xd9, 0xe8}, {0xe6, 0xe0}, {0xcc}}) {
    EXPECT_FALSE(decoder.decode(code, kHere).value().relocatable)
        << decoder.disassemble(code, kHere);
  }
}

TEST(Unstable, ATrapDescribesWhatItReplaced) {
  using enum Unstable;
  for (const auto& [code, expected] : std::initializer_list<std::pair<Bytes, UnstableInstruction>>{
           {{0x0f, 0x31}, {rdtsc, 2}},
           {{0x0f, 0xa2}, {cpuid, 2}},
           {{0x0f, 0x01, 0xf9}, {rdtscp, 3}},
           {{0x0f, 0xc7, 0xf1}, {rdrand, 3, 1, 4}},
           {{0x66, 0x41, 0x0f, 0xc7, 0xf7}, {rdrand, 5, 15, 2}},
           {{0x48, 0x0f, 0xc7, 0xfb}, {rdseed, 4, 3, 8}},
           {{0xf3, 0x0f, 0xc7, 0xf8}, {rdpid, 4, 0, 8}},
           {{0x41, 0x0f, 0x22, 0xe0}, {write_cr4, 4, 8, 8}}}) {
    ASSERT_EQ(decode_unstable(code), expected) << name_of(expected.kind);
    const Bytes trap = encode_trap(expected);
    EXPECT_EQ(trap.size(), code.size());
    EXPECT_EQ(decode_trap(trap_at_port(trap[1]).value(), trap.size() > 2 ? trap[2] : 0), expected);
  }
  EXPECT_FALSE(decode_unstable(Bytes{0x48, 0x0f, 0xc7, 0x0f}));  // cmpxchg16b
}

}  // namespace
}  // namespace twinvm::x86
