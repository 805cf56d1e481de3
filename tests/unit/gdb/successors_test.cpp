#include "tools/gdb/successors.h"

#include <gtest/gtest.h>

namespace twinvm::gdb {
namespace {

constexpr std::uint64_t kHere = 0x1000, kMark = 0x7000'0000;

/// Every word of data holds its own address plus kMark.
std::set<std::uint64_t> after(const Bytes& code, bool wide = true) {
  const cpu::Registers regs{
      .rax = 0x100, .rbx = 2, .rsp = 0x8000, .r12 = 3, .r13 = 0x300, .rip = kHere};
  const cpu::SpecialRegisters special{.cs = {.db = !wide, .l = wide}, .fs = {.base = 0x5'0000}};
  const auto read = [&](VirtualAddress address, std::size_t size) {
    return address.value == kHere ? code : copy_of(bytes_of(address.value + kMark).first(size));
  };
  x86::Decoder decoder;
  std::set<std::uint64_t> values;
  for (const VirtualAddress next : successors(decoder, regs, special, read).addresses)
    values.insert(next.value);
  return values;
}

TEST(Successors, OfDirectFlow) {
  EXPECT_EQ(after({0x48, 0xff, 0xc0}), std::set{kHere + 3});            // inc rax
  EXPECT_EQ(after({0x0f, 0x05}), std::set{kHere + 2});                  // syscall
  EXPECT_EQ(after({0x74, 0x10}), (std::set{kHere + 2, kHere + 0x12}));  // je
  EXPECT_EQ(after({0xe8, 0x10, 0, 0, 0}), std::set{kHere + 0x15});      // call
}

TEST(Successors, OfComputedFlow) {
  EXPECT_EQ(after({0xf3, 0xc3}), std::set{kMark + 0x8000});                       // rep ret
  EXPECT_EQ(after({0x48, 0xcf}), std::set{kMark + 0x8000});                       // iretq
  EXPECT_EQ(after({0x3e, 0x41, 0xff, 0xe5}), std::set{0x300UL});                  // notrack jmp r13
  EXPECT_EQ(after({0xff, 0x25, 0x10, 0, 0, 0}), std::set{kMark + kHere + 0x16});  // jmp [rip+16]
  EXPECT_EQ(after({0xff, 0x54, 0xd8, 0xf8}), std::set{kMark + 0x108});  // call [rax+rbx*8-8]
  EXPECT_EQ(after({0x42, 0xff, 0x24, 0xe5, 0, 2, 0, 0}),
            std::set{kMark + 0x218});  // jmp [r12*8+512]
  EXPECT_EQ(after({0x64, 0xff, 0x14, 0x25, 8, 0, 0, 0}),
            std::set{kMark + 0x5'0008});                                         // call fs:[8]
  EXPECT_EQ(after({0xff, 0x25, 0x10, 0, 0, 0}, false), std::set{kMark + 0x10});  // jmp [16]
}

TEST(Successors, NeverSpoilTheInstructionItself) {
  EXPECT_EQ(after({0xe2, 0xfe}), std::set{kHere + 2});  // loop .
  EXPECT_EQ(after({0xeb, 0xfe}), std::set{kHere});      // jmp .
  EXPECT_TRUE(after({0x06}).empty());
}

}  // namespace
}  // namespace twinvm::gdb
