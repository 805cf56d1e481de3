#include "storage/replay/recording.h"

#include <gtest/gtest.h>

#include "base/fd.h"
#include "storage/replay/replay.h"
#include "support/product.h"

namespace twinvm::replay {
namespace {

/// tests/data/replay/README.md says how it was made.
Bytes version_1() { return read_file(test::source_path("tests/data/replay/version-1.rec")); }

state::Reader reader_of(ByteView bytes) {
  return {state::source_of(bytes), state::Content::recording, "it"};
}

TEST(StoredRecording, OfVersion1StillOpens) {
  const Bytes bytes = version_1();
  state::Reader reader = reader_of(bytes);
  Recording recording{reader};
  EXPECT_FALSE(state::revive(recording.origin())->booted());
  EXPECT_EQ(recording.first().state.cpus.size(), 1);
  EXPECT_FALSE(recording.first().pages.empty());

  std::string printed;
  Echo echo{[&](int /*stream*/, ByteView text) { printed += text_of(text); }};
  std::uint64_t position = 0;
  bool has_target = false;
  for (const Record& record : recording.read_all()) {
    const auto* call = std::get_if<Record::Call>(&record.body);
    const auto* checkpoint = std::get_if<Record::Checkpoint>(&record.body);
    if (call != nullptr) echo.observe(position++, call->request, call->verified_reply());
    has_target = has_target || (checkpoint != nullptr && checkpoint->target);
  }
  EXPECT_EQ(printed, "recorded\n");
  EXPECT_TRUE(has_target);
  EXPECT_EQ(recording.outcome().value().exit_status, 3);
}

TEST(StoredRecording, KeepsSayingThatItIsTruncated) {
  const Bytes bytes = version_1();
  state::Reader reader = reader_of(ByteView{bytes}.first(bytes.size() - 200));
  Recording recording{reader};
  EXPECT_THROW(recording.read_all(), state::Damaged);
  EXPECT_NE(recording.at(0), nullptr);
  try {
    recording.read_all();
    FAIL();
  } catch (const state::Damaged& damage) {
    EXPECT_TRUE(damage.truncated());
  }
}

TEST(ReplayEcho, PrintsWhatWasWrittenOnce) {
  std::string printed;
  Echo echo{
      [&](int stream, ByteView text) { (printed += std::to_string(stream)) += text_of(text); }};
  const auto write = [](Handle handle) {
    return Request{.op = Op::write, .handle = handle, .data = {'a', 'b'}};
  };
  echo.observe(0, write(Handle::standard_output), {1});
  echo.observe(1, write(Handle::standard_output), {-EAGAIN});
  echo.observe(2, write(Handle{9}), {2});
  echo.observe(3, {.op = Op::open, .handle = Handle::standard_error}, {10});
  echo.observe(4, write(Handle{10}), {2});
  echo.observe(0, write(Handle::standard_output), {1});
  EXPECT_EQ(printed, "1a2ab");
}

}  // namespace
}  // namespace twinvm::replay
