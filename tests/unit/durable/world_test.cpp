#include <gmock/gmock.h>
#include <sys/xattr.h>

#include <random>

#include "storage/durable/journal/journal.h"
#include "storage/durable/journal/undo.h"
#include "support/seed.h"
#include "unit/world/fixture.h"
#include "world/descriptors.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;

class SavedWorldTest : public WorldTest {
 protected:
  void move_to(HostWorld& other, const std::function<void(world::SavedWorld&)>& edit = {}) {
    world::Resumption resumption;
    world::Attachments attachments;
    attachments.begin(
        [&](PageNumber number, ByteView page) { resumption.blocks[number] = copy_of(page); });
    world::SavedWorld saved = world_.save(attachments);
    std::erase_if(saved.channels, [](const auto& entry) { return entry.second.inherited; });
    if (edit) edit(saved);
    other.resume(saved, resumption);
  }
};

TEST_F(SavedWorldTest, ShowsNothingThatIsUnconfirmed) {
  scratch_.write("file", "abcdef");
  const Handle file = open("file", O_RDONLY);
  ASSERT_EQ(text(agree(reading(file, 2))), "ab");
  early(reading(file, 1));
  early(reading(file, 1));
  const Handle ahead{early(opening(scratch_ / "file", O_RDONLY)).result};
  early(closing(file));

  HostWorld resumed{{}};
  move_to(resumed);
  EXPECT_EQ(text(resumed.call(reading(file, 9))), "cdef");
  EXPECT_EQ(resumed.call(reading(ahead, 1)).result, -EBADF);
}

TEST_F(SavedWorldTest, KeepsInputThatOnlyTheLeaderHasRead) {
  ASSERT_EQ(::mkfifo((scratch_ / "fifo").c_str(), 0600), 0);
  const Handle fifo = open("fifo", O_RDWR);
  world_.call(writing(fifo, "abcd"));
  early(reading(fifo, 1));
  early(reading(fifo, 2));

  HostWorld resumed{{}};
  move_to(resumed);
  EXPECT_EQ(text(resumed.call(reading(fifo, 9))), "abcd");
}

TEST_F(SavedWorldTest, ClocksGoOnFromAHostThatHadBeenUpForLonger) {
  constexpr Duration kLonger = 1000h;
  HostWorld resumed{{}};
  move_to(resumed, [&](world::SavedWorld& saved) {
    for (Duration& reading : saved.clocks) reading += kLonger;
  });
  for (const int clock : {CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, CLOCK_MONOTONIC_RAW,
                          CLOCK_BOOTTIME, CLOCK_PROCESS_CPUTIME_ID}) {
    EXPECT_GT(Duration{resumed.call({.op = Op::clock, .args = {clock}}).result}, kLonger) << clock;
  }
  const Instant now{Duration{resumed.call({.op = Op::clock, .args = {CLOCK_MONOTONIC}}).result}};
  EXPECT_TRUE(resumed.wait({now + 1ms}, Clock::now() + 10s));
  EXPECT_FALSE(resumed.wait({now + 1h}, Clock::now()));
  EXPECT_FALSE(resumed.wait({kNever}, Clock::now()));
}

TEST(Aliases, NeverGiveTwoFilesTheSameNumbers) {
  world::Aliases aliases;
  aliases.add({1, 1}, {1, 2});
  aliases.add({1, 2}, {1, 3});
  EXPECT_EQ(aliases.known_as({1, 1}).inode, 2U);
  EXPECT_EQ(aliases.known_as({1, 2}).inode, 3U);
  EXPECT_EQ(aliases.known_as({1, 3}).inode, 1U);
}

/// Makes random requests, many of which fail, on a few names.
class JournalTest : public WorldTest, public testing::WithParamInterface<std::string> {
 protected:
  using Tree = std::map<std::string, std::string>;

  void SetUp() override {
    if (!GetParam().empty() && ::access(GetParam().c_str(), W_OK) < 0) {
      GTEST_SKIP() << GetParam() << " is not there to be a second file system";
    }
    std::string pattern =
        (GetParam().empty() ? elsewhere_.path() : fs::path{GetParam()}) / "XXXXXX";
    folder_ = ::mkdtemp(pattern.data());
  }
  void TearDown() override {
    if (!folder_.empty()) fs::remove_all(folder_);
  }

  std::string any_path() {
    constexpr std::array kNames{"a", "b", "c", "d", "a/x", "b/x"};
    return scratch_ / kNames.at(random_() % kNames.size());
  }

  Request any_request() {
    const Handle file = open_.empty() ? Handle::none : open_[random_() % open_.size()];
    const auto offset = static_cast<std::int64_t>(random_() % 200'000);
    const Bytes data(random_() % 70'000, static_cast<std::uint8_t>(random_()));
    switch (random_() % 14) {
      case 0: return opening(any_path(), O_RDWR | O_CREAT);
      case 1: return opening(any_path(), O_WRONLY | O_TRUNC);
      case 2: return {.op = Op::write, .handle = file, .data = data};
      case 3: return {.op = Op::write_at, .handle = file, .args = {offset}, .data = data};
      case 4: return {.op = Op::truncate, .handle = file, .args = {offset}};
      case 5:
        return {.op = Op::allocate,
                .handle = file,
                .args = {FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, 9000}};
      case 6: return {.op = Op::make_node, .args = {S_IFDIR | 0750}, .path = any_path()};
      case 7: return {.op = Op::remove, .path = any_path()};
      case 8: return {.op = Op::remove, .args = {AT_REMOVEDIR}, .path = any_path()};
      case 9:
        return {.op = Op::rename, .args = {offset % 3}, .path = any_path(), .name = any_path()};
      case 10: return {.op = Op::make_symlink, .path = any_path(), .name = "/nowhere/at/all"};
      case 11:
        return {.op = Op::change_mode, .args = {0, 0700 | (offset & 077)}, .path = any_path()};
      case 12:
        return {.op = Op::set_attribute, .path = any_path(), .data = {1}, .name = "user.mark"};
      default: return {.op = Op::link, .path = any_path(), .name = any_path()};
    }
  }

  bool kept(Handle handle) {
    const auto status = load<struct stat>(world_.call({.op = Op::stat, .handle = handle}).data);
    return std::ranges::any_of(durable::numbered_files(folder_, ".kept"), [&](const auto& entry) {
      return world::leads_to(entry.second, world::identity_of(status));
    });
  }

  /// Leaves out the cases in which the journal is documented to give up.
  bool can_be_undone(const Request& request) {
    const bool can_link = GetParam().empty();
    if (request.op == Op::link) return can_link;
    if (request.op == Op::rename && request.args[0] == RENAME_EXCHANGE) {
      std::error_code ignored;
      return can_link && !is_directory(fs::symlink_status(request.path, ignored));
    }
    const Reply path = world_.call({.op = Op::path_of, .handle = request.handle});
    return request.handle == Handle::none || !text(path).ends_with(" (deleted)") ||
           load<struct stat>(world_.call({.op = Op::stat, .handle = request.handle}).data)
                   .st_nlink == 0 ||
           kept(request.handle);
  }

  void churn(unsigned count) {
    for (; count > 0; --count) {
      const Request request = any_request();
      if (!can_be_undone(request)) continue;
      const Reply reply = agree(request);
      if (request.op == Op::open && reply.result >= 0) open_.push_back(Handle{reply.result});
    }
  }

  Tree tree() const {
    Tree tree;
    for (const auto& entry : fs::recursive_directory_iterator{scratch_.path()}) {
      struct stat status {};
      ::lstat(entry.path().c_str(), &status);
      std::string& text = tree[entry.path()] = fmt::format("{:o}", status.st_mode);
      if (!S_ISREG(status.st_mode)) continue;
      text += fmt::format(" {:x} {} {}", checksum(read_file(entry.path())),
                          to_duration(status.st_mtim).count(),
                          ::getxattr(entry.path().c_str(), "user.mark", nullptr, 0));
    }
    return tree;
  }

  std::mt19937_64 random_{seed()};
  std::vector<Handle> open_;
  Scratch elsewhere_;
  fs::path folder_;
};

INSTANTIATE_TEST_SUITE_P(, JournalTest, testing::Values("", "/dev/shm"));

TEST_P(JournalTest, LeadsBackToEveryCheckpoint) {
  churn(60);
  std::vector<std::pair<durable::Position, Tree>> checkpoints;
  {
    durable::ChangeLog log{folder_};
    log.cut(0);
    durable::Journal journal{log};
    world_.set_journal(&journal);
    for (unsigned save = 0; save < 6; ++save) {
      const auto checkpoint = std::pair{journal.mark(), tree()};
      churn(20);
      if (save % 3 == 1) {
        journal.abandon();
      } else {
        journal.settle();
        checkpoints.push_back(checkpoint);
      }
      churn(20);
    }
    world_.set_journal(nullptr);
  }
  for (; !checkpoints.empty(); checkpoints.pop_back()) {
    durable::ChangeLog log{folder_};
    durable::Undo{log, checkpoints.back().first, {}}.run(folder_);
    ASSERT_EQ(tree(), checkpoints.back().second) << "checkpoint " << checkpoints.size();
  }
}

}  // namespace
}  // namespace twinvm::test
