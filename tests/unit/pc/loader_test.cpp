#include <gmock/gmock.h>

#include <array>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/fd.h"
#include "platforms/pc/loader/handover.h"
#include "support/scratch.h"
#include "support/seed.h"
#include "unit/pc/fake_kernel.h"

namespace twinvm::pc {
namespace {

using test::FakeKernel;
using testing::HasSubstr;

/// Matches a function that throws an Error with this in its message.
auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(HasSubstr(text)); }

Bytes text_after_loading(const FakeKernel& fake, std::size_t section = 0) {
  Bytes loaded = prepare_kernel(fake.elf()).segments.at(0).bytes;
  loaded.resize(fake.sections.size() * kPageSize);
  return copy_of(
      ByteView{loaded}.subspan(section * kPageSize, fake.sections[section].bytes.size()));
}

Bytes words(std::initializer_list<std::int32_t> values) {
  Bytes bytes(values.size() * sizeof(std::int32_t));
  std::memcpy(bytes.data(), values.begin(), bytes.size());
  return bytes;
}

TEST(KernelRewriting, LinuxLosesItsUnstableInstructionsAndNothingElse) {
  // rdtsc; mov $0x310f, %eax; cpuid; mov %rdi, %cr4; ret
  const auto fake = FakeKernel::linux_with(
      {0x0f, 0x31, 0xb8, 0x0f, 0x31, 0, 0, 0x0f, 0xa2, 0x0f, 0x22, 0xe7, 0xc3});
  EXPECT_EQ(text_after_loading(fake),
            (Bytes{0xe6, 0xe0, 0xb8, 0x0f, 0x31, 0, 0, 0x0f, 0xa2, 0xe6, 0xe6, 0xc7, 0xc3}));
}

TEST(KernelRewriting, AnUnwindEntryInsideAnAlternativeIsNoInstructionStart) {
  // call *0x310f(%rip); rdtsc. Its replacement has an unwind entry at the third byte.
  auto fake = FakeKernel::linux_with({0xff, 0x15, 0x0f, 0x31, 0, 0, 0x0f, 0x31});
  constexpr std::int32_t kPage = kPageSize;
  fake.sections.push_back({".altinstr_replacement", {0x9c, 0x58}});
  fake.sections.push_back({".altinstructions", words({-4 * kPage, -kPage - 4, 0})});
  fake.sections.push_back({".orc_unwind_ip", words({-5 * kPage + 2})});
  EXPECT_EQ(text_after_loading(fake), (Bytes{0xff, 0x15, 0x0f, 0x31, 0, 0, 0xe6, 0xe0}));
}

TEST(KernelRewriting, BareMetalKeepsTheTablesInItsText) {
  // jmp over a table; rdtsc; hlt; another table; a function that nothing calls.
  FakeKernel fake{
      {{".text", {0xeb, 0x02, 0x0f, 0x31, 0x0f, 0x31, 0xf4, 0x0f, 0x31, 0x0f, 0x31, 0xc3}}},
      {{"handler", 9, 3}}};
  EXPECT_EQ(text_after_loading(fake),
            (Bytes{0xeb, 0x02, 0x0f, 0x31, 0xe6, 0xe0, 0xf4, 0x0f, 0x31, 0xe6, 0xe0, 0xc3}));
}

TEST(KernelFile, BzImagesOfEveryCompressionGiveTheKernelInside) {
  const FakeKernel fake = FakeKernel::linux_with({0x90, 0xc3});
  for (const char* filter : {"gzip", "xz", "lz4", "zstd", "bzip2", "lzma"}) {
    SCOPED_TRACE(filter);
    Bytes image = test::make_bz_image(fake.elf(), filter);
    const Kernel kernel = prepare_kernel(image);
    EXPECT_EQ(kernel.protocol, Protocol::linux64);
    EXPECT_EQ(kernel.entry.value, fake.physical);
    EXPECT_EQ(kernel.segments.at(0).bytes, prepare_kernel(fake.elf()).segments.at(0).bytes);
    EXPECT_EQ(kernel.symbols.find("startup_64"), VirtualAddress{fake.linked});
    EXPECT_EQ(kernel.symbols.find("startup"), std::nullopt);

    image.pop_back();
    EXPECT_THAT([&] { prepare_kernel(image); }, fails_with("truncated"));
  }
}

TEST(KernelFile, FlatMultibootImageLoadsWhereItsHeaderSays) {
  constexpr std::int32_t kMagic = 0x1badb002, kFlags = 1 << 16, kAt = 2 * kMiB;
  const Kernel kernel = prepare_kernel(
      words({kMagic, kFlags, -(kMagic + kFlags), kAt, kAt, 0, kAt + 100, kAt + 32, 0x7ff4310f}));
  EXPECT_EQ(kernel.protocol, Protocol::multiboot);
  EXPECT_EQ(kernel.entry.value, kAt + 32);
  EXPECT_EQ(kernel.end().value, kAt + 100);
  EXPECT_EQ(load<std::uint32_t>(kernel.segments.at(0).bytes, 32), 0x7ff4e0e6);
}

TEST(KernelFile, RandomDamageIsRefusedOrHarmless) {
  const test::Scratch scratch;
  const Bytes elf = FakeKernel::linux_with({0x0f, 0x31, 0xc3}).elf();
  std::mt19937_64 random{test::seed()};
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    Bytes file = round % 4 == 0 ? test::make_bz_image(elf, "gzip") : elf;
    // The headers are at the two ends.
    const std::size_t distance = random() % 512;
    file[random() % 2 == 0 ? distance / 4 : file.size() - 1 - distance] = random();
    try {
      Kernel kernel = load_kernel(scratch.write("kernel", text_of(file)), {});
      for (const Segment& segment : plan_boot(kernel, {.memory = 64 * kMiB}).segments) {
        ASSERT_LE(segment.bytes.size(), segment.size);
        ASSERT_TRUE(fits(segment.address.value, segment.size, 64 * kMiB));
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(KernelCache, ADamagedEntryIsMadeAgain) {
  const test::Scratch scratch;
  const std::string path =
      scratch.write("kernel", text_of(FakeKernel::linux_with(Bytes(2 * kMiB, 0x90)).elf()));
  const Bytes expected = load_kernel(path, {}).segments.at(0).bytes;
  ASSERT_EQ(load_kernel(path, scratch / "cache").segments.at(0).bytes, expected);
  const std::string entry = "cache" / std::filesystem::directory_iterator {
    scratch / "cache"
    } -> path().filename();
  const std::string intact = scratch.read(entry);

  for (const std::string& damaged :
       {intact.substr(0, kMiB), std::string{intact}.replace(kMiB, 1, "x")}) {
    scratch.write(entry, damaged);
    EXPECT_TRUE(load_kernel(path, scratch / "cache").segments.at(0).bytes == expected);
    EXPECT_TRUE(scratch.read(entry) == intact);
  }
}

TEST(BootPlan, RefusesWhatItCannotPlace) {
  const auto planning = [](const FakeKernel& fake, const BootSettings& settings) {
    return [=] {
      Kernel kernel = prepare_kernel(fake.elf());
      plan_boot(kernel, settings);
    };
  };
  const std::vector<FakeKernel::Section> text{{".text", {0xf4}}};
  EXPECT_THAT(planning({text}, {.memory = 8 * kMiB}), fails_with("needs at least 17 MiB"));
  EXPECT_THAT(planning({.sections = text, .physical = 0x7000}, {.memory = kGiB}),
              fails_with("first MiB"));
  EXPECT_THAT(planning({.sections = text, .linked = kGiB}, {.memory = kGiB}),
              fails_with("linked at"));
  EXPECT_THAT(planning({text}, {.memory = kGiB, .append = std::string(3000, 'x')}),
              fails_with("--append"));
}

TEST(BootPlan, TheUsersArgumentsComeLast) {
  const std::string line =
      linux_command_line({.append = "root=/dev/vdb -- single", .has_disk = true});
  EXPECT_THAT(line, testing::StartsWith("console=ttyS0 "));
  EXPECT_THAT(line, testing::EndsWith(" root=/dev/vda root=/dev/vdb -- single"));
}

TEST(BootPlan, TheDisksArgumentsComeFirstAndNameTheRoot) {
  const std::string line =
      linux_command_line({.append = "last", .has_disk = true, .from_disk = "root=LABEL=x -- init"});
  EXPECT_THAT(line, testing::MatchesRegex("root=LABEL=x console=ttyS0 [^/]* last -- init"));
  EXPECT_THAT(line, testing::Not(HasSubstr("pti=")));
}

TEST(KernelRelocations, AreReadWithAndWithoutTheInverseOnes) {
  const auto moved = [](const Bytes& table) {
    Bytes image(32);
    read_relocations(table, {}, PhysicalAddress{image.size()}).apply(image, 2);
    return load_all<std::int32_t>(image);
  };
  constexpr std::int32_t kBase = INT32_MIN;
  EXPECT_THAT(moved(words({0, kBase + 8, 0, kBase + 16, 0, kBase + 20})),
              testing::ElementsAre(0, 0, 2, 0, -2, 2, 0, 0));
  EXPECT_THAT(moved(words({0, kBase + 8, 0, kBase + 20})),
              testing::ElementsAre(0, 0, 2, 0, 0, 2, 0, 0));
  EXPECT_THAT([&] { moved(words({0, kBase + 32, 0})); }, fails_with("outside the kernel"));
}

}  // namespace
}  // namespace twinvm::pc
