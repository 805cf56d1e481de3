// What a trace makes of instructions, also of those that this processor cannot run.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "tools/symbols/object.h"
#include "tools/trace/decoded.h"

namespace twinvm::trace {
namespace {

std::string text_of(const Decoded& decoded) {
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE);
  std::array<char, 256> text{};
  ZydisFormatterFormatInstruction(&formatter, &decoded.raw, decoded.all.data(),
                                  decoded.raw.operand_count_visible, text.data(), text.size(),
                                  ZYDIS_RUNTIME_ADDRESS_NONE, nullptr);
  return text.data();
}

/// Without what says where its memory is.
std::string form_of(const Decoded& decoded) {
  std::string text = text_of(decoded);
  const std::size_t start = text.find(" ptr ");
  return text.erase(start, text.find(']', start) - start);
}

TEST(Translation, MovesEveryOperandOfTheCLibraryAndChangesNothingElse) {
  Dl_info library{};
  ASSERT_NE(::dladdr(reinterpret_cast<void*>(&::mkdtemp), &library), 0);
  const symbols::Span text = symbols::Object{library.dli_fname}.section(".text").value();
  unsigned wide = 0;
  for (ByteView code{static_cast<const std::uint8_t*>(library.dli_fbase) + text.start, text.size};
       !code.empty();) {
    const std::optional<Decoded> decoded = Decoded::of(code, {});
    code = code.subspan(decoded ? decoded->raw.length : 1);
    if (!decoded || decoded->kind() != Step::Kind::plain || decoded->memory() == nullptr ||
        form_of(*decoded).find("sp") != std::string::npos)
      continue;
    const Bytes bytes = decoded->renamed(x86::Gpr::rsi, x86::Gpr::rdi);
    const Decoded moved = Decoded::of(bytes, {}).value();
    ASSERT_EQ(moved.raw.length, bytes.size()) << text_of(*decoded);
    ASSERT_THAT(text_of(moved), testing::HasSubstr(" ptr [rsi]")) << text_of(*decoded);
    ASSERT_EQ(form_of(moved), form_of(*decoded));
    wide += decoded->raw.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX ? 1 : 0;
  }
  EXPECT_GT(wide, 100) << "its routines for AVX-512 should be among them";
}

/// 'r' for each cell that is read, 'w' for one that is replaced, and '.' for the rest.
std::string uses_of(const Bytes& code, cell::Number first, std::size_t count) {
  std::string uses(cell::kCount, '.');
  for (const RegisterUse& use : Decoded::of(code, {}).value().step().registers) {
    const auto start = uses.begin() + use.first;
    std::replace(start, start + use.count, '.', use.reads ? 'r' : 'w');
  }
  return uses.substr(first, count);
}

TEST(Translation, TakesOnlyASureWriteForTheEndOfAValue) {
  const cell::Number rax = cell::general(0), xmm0 = cell::vector(0);
  EXPECT_EQ(uses_of({0x31, 0xc0}, rax, 8), "wwwwwwww") << "xor eax, eax";
  EXPECT_EQ(uses_of({0xff, 0xc0}, rax, 8), "rrrrwwww") << "inc eax";
  EXPECT_EQ(uses_of({0xb4, 0x01}, rax, 8), ".w......") << "mov ah, 1";
  EXPECT_EQ(uses_of({0x0f, 0xbc, 0xc1}, rax, 8), "rrrrrrrr") << "bsf eax, ecx";
  EXPECT_EQ(uses_of({0x48, 0x0f, 0x44, 0xc1}, rax, 8), "rrrrrrrr") << "cmovz rax, rcx";
  EXPECT_EQ(uses_of({0xff, 0xc0}, cell::kFlags, 3), "..w") << "inc leaves the carry";
  EXPECT_EQ(uses_of({0xd3, 0xe0}, cell::kFlags, 1), "r") << "shl eax, cl";
  EXPECT_EQ(uses_of({0xf2, 0x0f, 0x58, 0xc1}, xmm0, 17), "rrrrrrrr.........") << "addsd xmm0, xmm1";
  EXPECT_EQ(uses_of({0x0f, 0x16, 0x07}, xmm0, 17), "rrrrrrrrrrrrrrrr.") << "movhps xmm0, [rdi]";
  EXPECT_EQ(uses_of({0xc5, 0xf8, 0x77}, xmm0 + 15, 2), ".w") << "vzeroupper";
  EXPECT_EQ(uses_of({0x62, 0xf1, 0x7f, 0x29, 0x6f, 0x07}, xmm0 + 31, 2), "rw")
      << "vmovdqu8 ymm0{k1}, [rdi]";
}

}  // namespace
}  // namespace twinvm::trace
