#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/fd.h"
#include "platforms/process/rewriting/file_code.h"
#include "support/seed.h"

namespace twinvm::process {
namespace {

using Positions = std::vector<std::uint64_t>;

constexpr VirtualAddress kStart{0x1000};
constexpr const char* kLinker = "/lib64/ld-linux-x86-64.so.2";  // It is full of CPUIDs.

Positions positions_of(const std::vector<Rewrite>& rewrites, std::uint64_t base = 0) {
  Positions positions;
  for (const Rewrite& rewrite : rewrites) positions.push_back(rewrite.position - base);
  std::ranges::sort(positions);
  return positions;
}

Positions proven(const Bytes& code, const Assumptions& assumptions = {.calls_return = true}) {
  return positions_of(prove({kStart, code}, kStart, assumptions).rewrites, kStart.value);
}

Reader reader_for(const Bytes& file) {
  return [&file](std::uint64_t offset, std::uint64_t size) {
    const ByteView rest = ByteView{file}.subspan(std::min(offset, file.size()));
    return copy_of(rest.first(std::min(size, rest.size())));
  };
}

TEST(Proof, FollowsBothWaysOfABranch) {
  // jz +3; rdtsc; ret; rdrand rax; ret
  EXPECT_EQ(proven({0x74, 0x03, 0x0f, 0x31, 0xc3, 0x48, 0x0f, 0xc7, 0xf0, 0xc3}),
            (Positions{2, 5}));
}

TEST(Proof, LeavesOperandsAndUnreachedBytes) {
  EXPECT_EQ(proven({0xb8, 0x0f, 0x31, 0x0f, 0xa2, 0xc3}), Positions{});  // mov eax, ...; ret
  EXPECT_EQ(proven({0xeb, 0x02, 0x0f, 0x31, 0xc3}), Positions{});        // jmp over
  EXPECT_EQ(proven({0x0f, 0x0b, 0x0f, 0x31}), Positions{});              // ud2
  EXPECT_EQ(proven({0xe8, 0, 0, 0, 0, 0x0f, 0x31}), Positions{});        // call the next byte
}

TEST(Proof, TrustsCallsToReturnOnlyWhereThatCanBeAssumed) {
  const Bytes code{0xff, 0xd0, 0x0f, 0x31, 0xc3};  // call rax; rdtsc; ret
  EXPECT_EQ(proven(code), Positions{2});
  EXPECT_EQ(proven(code, {}), Positions{});
  // lea rdi, [the bytes after the call]; call rax
  EXPECT_EQ(proven({0x48, 0x8d, 0x3d, 2, 0, 0, 0, 0xff, 0xd0, 0x0f, 0x31}), Positions{});
}

TEST(Proof, BelievesAJumpTableOnlyWhileItNamesInstructions) {
  // jmp [table + 8 * rax]; cpuid; ret; mov eax, 0x310f; ret
  const Bytes code{0xff, 0x24, 0xc5, 0, 0x20, 0, 0, 0x0f, 0xa2, 0xc3, 0xb8, 0x0f, 0x31, 0, 0, 0xc3};
  const Bytes table = copy_all(Positions{kStart.value + 7, kStart.value + 11});
  const auto read = [&](VirtualAddress address, std::size_t size) {
    return reader_for(table)(address.value - 0x2000, size);
  };
  EXPECT_EQ(proven(code, {.read_constants = read}), Positions{7});
}

TEST(FileRewrites, IncludeAnInstructionThatIsCutInTwo) {
  const Bytes file = read_file(kLinker);
  const Positions all = positions_of(find_file_rewrites(reader_for(file), 0, file));
  ASSERT_FALSE(all.empty());
  const std::uint64_t cut = all.front() + 1;
  for (const Positions& part :
       {positions_of(find_file_rewrites(reader_for(file), 0, ByteView{file}.first(cut))),
        positions_of(find_file_rewrites(reader_for(file), cut, ByteView{file}.subspan(cut)))}) {
    EXPECT_EQ(std::ranges::count(part, all.front()), 1);
  }
}

TEST(FileRewrites, SurviveDamagedHeaders) {
  std::mt19937_64 random{test::seed()};
  const Bytes whole = read_file(kLinker);
  for (int round = 0; round < 30; ++round) {
    Bytes file = whole;
    for (int i = 0; i < 20; ++i) {
      file[sizeof(Elf64_Ehdr) / 2 + random() % 600] = random();
      file[file.size() - 1 - random() % 1500] = random();
    }
    for (const Rewrite& rewrite : find_file_rewrites(reader_for(file), 0, file)) {
      ASSERT_EQ(rewrite.trap.size(), rewrite.original.size());
      ASSERT_NE(std::ranges::count(rewrite.original, 0x0f), 0);
    }
  }
}

}  // namespace
}  // namespace twinvm::process
