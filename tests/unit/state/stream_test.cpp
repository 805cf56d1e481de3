#include "storage/state/stream.h"

#include <gmock/gmock.h>

#include "backends/cpu/cpuid.h"
#include "storage/state/pages.h"

namespace twinvm::state {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Tag kGreeting = tag("helo");

Bytes two_greetings() {
  Bytes bytes;
  Writer writer{sink_of(bytes), Content::recording};
  writer.write(kGreeting, bytes_of_text("first"));
  writer.write(kGreeting, bytes_of_text("other"));
  writer.finish();
  return bytes;
}

std::string read_all(ByteView bytes, Content content = Content::recording) {
  Reader reader{source_of(bytes), content, "the file"};
  std::string text;
  while (const auto chunk = reader.next()) text += text_of(chunk->data);
  return text;
}

TEST(Stream, GivesBackItsChunksAndReadsNoFurther) {
  Bytes bytes = two_greetings();
  bytes.push_back(42);
  const Source source = source_of(ByteView{bytes});
  Reader reader{std::ref(source), Content::recording, "the file"};
  EXPECT_EQ(text_of(reader.expect(kGreeting)), "first");
  EXPECT_EQ(text_of(reader.expect(kGreeting)), "other");
  EXPECT_FALSE(reader.next());
  Bytes rest(8);
  EXPECT_EQ(source(rest), 1);
}

TEST(Stream, NoticesEveryFlippedBit) {
  Bytes bytes = two_greetings();
  for (std::size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    bytes[bit / 8] ^= 1U << bit % 8;
    EXPECT_THROW(read_all(bytes), Damaged) << "bit " << bit;
    bytes[bit / 8] ^= 1U << bit % 8;
  }
}

TEST(Stream, NoticesEveryTruncation) {
  const Bytes bytes = two_greetings();
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT([&] { read_all(ByteView{bytes}.first(size)); },
                ThrowsMessage<Damaged>("the file is truncated"));
  }
}

TEST(Stream, RefusesANewerVersionAndAnotherContent) {
  constexpr std::size_t kVersionAt = 8, kChecksumAt = 16;
  Bytes bytes = two_greetings();
  EXPECT_THAT([&] { read_all(bytes, Content::checkpoint); },
              ThrowsMessage<Error>("the file is a recording, not a checkpoint"));
  store(bytes, kVersionAt, kFormatVersion + 1);
  store(bytes, kChecksumAt, checksum(ByteView{bytes}.first(kChecksumAt)));
  EXPECT_THAT([&] { read_all(bytes); }, ThrowsMessage<Error>(HasSubstr("use a newer one")));
}

TEST(Stream, DoesNotSaveAPageThatLostItsChecksum) {
  Bytes page(kPageSize, 7);
  const std::array pages{PageView{3, page_checksum(page), page}};
  page[100] ^= 1;
  Bytes bytes;
  Writer writer{sink_of(bytes), Content::checkpoint};
  EXPECT_THAT([&] { write_pages(writer, pages); }, ThrowsMessage<Error>(HasSubstr("0x3000")));
}

TEST(Origin, NamesTheFeaturesThatAProcessorLacks) {
  const cpu::Cpuid wanted{
      {{.function = 1, .ecx = 1U << 28 | 1U << 2 | 1}, {.function = 7, .ebx = 1U << 5}}};
  const cpu::Cpuid offered{{{.function = 1, .ecx = 1}}};
  EXPECT_THAT(cpu::missing_features(wanted, offered),
              testing::ElementsAre("bit 2 of ECX in CPUID leaf 0x1", "avx", "avx2"));
  EXPECT_THAT(cpu::missing_features(offered, wanted), testing::IsEmpty());
}

}  // namespace
}  // namespace twinvm::state
