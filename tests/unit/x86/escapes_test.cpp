#include "backends/x86/escapes.h"

#include <gtest/gtest.h>

namespace twinvm::x86 {
namespace {

TEST(Escapes, AreFoundAtEveryOffsetOfCodeOfEverySize) {
  for (std::size_t size = 2; size < 70; ++size) {
    for (std::size_t at = 0; at + 1 < size; ++at) {
      Bytes code(size, kEscape);
      code[at + 1] = 0xa2;
      EXPECT_EQ((find_escapes<0x31, 0xa2>(code)), std::vector{at}) << size;
      code[at] = 0;
      EXPECT_TRUE((find_escapes<0x31, 0xa2>(code).empty())) << size << ' ' << at;
    }
  }
}

}  // namespace
}  // namespace twinvm::x86
