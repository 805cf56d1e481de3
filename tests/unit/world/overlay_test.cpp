#include <dirent.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <random>
#include <set>

#include "fixture.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;

/// A directory with a few things in it, seen through a World of its own.
class Side {
 public:
  explicit Side(bool overlay) : world_({.overlay = overlay}) {
    fs::create_directories(scratch_ / "a/b");
    scratch_.write("c", random_bytes(10'000, 1));
    scratch_.write("a/c", random_bytes(5'000, 2));
    fs::create_hard_link(scratch_ / "c", scratch_ / "a/b/d");
    fs::create_symlink("a", scratch_ / "b");
    top_ = Handle{world_.call(opening(scratch_.path(), O_RDONLY)).result};
  }

  const Scratch& scratch() const { return scratch_; }

  std::int64_t on_path(Request request) {
    request.handle = request.new_handle = top_;
    return world_.call(request).result;
  }

  /// Opens a file, sends it a request, and closes it.
  Reply on_file(const std::string& path, int flags, Request request) {
    const std::int64_t opened = on_path(opening(path, flags));
    if (opened < 0) return {opened};
    request.handle = Handle{opened};
    Reply reply = world_.call(request);
    world_.call(closing(request.handle));
    return reply;
  }

  /// Everything below a path, as the guest would find it.
  std::string describe(const std::string& path = ".") {
    const auto ask = [&](Op op) {
      return world_.call({.op = op, .handle = top_, .args = {AT_SYMLINK_NOFOLLOW}, .path = path});
    };
    const auto status = load<struct stat>(ask(Op::stat).data);
    std::string all = fmt::format("{} {:o} ", path, status.st_mode);
    if (!S_ISDIR(status.st_mode)) {
      const Reply contents =
          S_ISLNK(status.st_mode) ? ask(Op::read_link) : on_file(path, O_RDONLY, reading({}, kMiB));
      return all +
             fmt::format("{} {} {}\n", status.st_nlink, status.st_size, checksum(contents.data));
    }
    const Bytes records = on_file(path, O_RDONLY, {.op = Op::list, .args = {kMiB}}).data;
    std::multiset<std::string> names;
    for (std::size_t at = 0; at < records.size();
         at += load<std::uint16_t>(records, at + offsetof(dirent64, d_reclen))) {
      names.emplace(reinterpret_cast<const char*>(&records[at + offsetof(dirent64, d_name)]));
    }
    for (const std::string& name : names) {
      all += name.starts_with('.') ? name + '\n' : describe(fmt::format("{}/{}", path, name));
    }
    return all;
  }

 private:
  Scratch scratch_;
  HostWorld world_;
  Handle top_{};
};

/// Makes one change, the same for the same seed, and tells what it was and what came of it.
std::string change(Side& side, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  const auto pick = [&](auto... choices) {
    return std::array{choices...}.at(random() % sizeof...(choices));
  };
  const auto any_path = [&] {
    std::string path = pick("a", "b", "c", "d");
    while (random() % 3 == 0) path += pick("/a", "/b", "/c", "/d");
    return path;
  };
  const std::string path = any_path();
  const std::string other = any_path();
  const auto offset = static_cast<std::int64_t>(random() % 20'000);
  const Bytes bytes = copy_of(bytes_of_text(random_bytes(1 + random() % 9'000, seed)));
  const int flags = pick(O_RDWR, O_WRONLY | O_CREAT, O_RDWR | O_CREAT | O_EXCL, O_RDWR | O_TRUNC,
                         O_WRONLY | O_APPEND);

  const Op op = pick(Op::write, Op::write_at, Op::truncate, Op::make_node, Op::make_symlink,
                     Op::remove, Op::rename, Op::link, Op::change_mode);
  Request request{.op = op, .path = path, .name = other};
  if (op == Op::make_node) request.args = {S_IFDIR | ACCESSPERMS, S_IWOTH};
  if (op == Op::remove) request.args = {pick(0, AT_REMOVEDIR)};
  if (op == Op::rename) request.args = {pick(0, 0, RENAME_NOREPLACE)};
  if (op == Op::link) request.args = {AT_SYMLINK_NOFOLLOW};
  if (op == Op::change_mode) request.args = {0, S_IRWXU | (offset & S_IRWXG)};
  const bool on_file = op == Op::write || op == Op::write_at || op == Op::truncate;
  const std::int64_t result =
      on_file ? side.on_file(path, flags, {.op = op, .args = {offset}, .data = bytes}).result
              : side.on_path(request);
  return fmt::format("op {} on {} and {}: {}", static_cast<int>(op), path, other, result);
}

std::string describe_host(const Scratch& scratch) {
  std::string all;
  for (const auto& entry : fs::recursive_directory_iterator{scratch.path()}) {
    struct stat status {};
    ::lstat(entry.path().c_str(), &status);
    all += fmt::format("{} {:o} {} {} {}\n", entry.path().native(), status.st_mode, status.st_nlink,
                       status.st_ctim.tv_nsec,
                       S_ISREG(status.st_mode) ? checksum(read_file(entry.path())) : 0);
  }
  return all;
}

TEST(Overlay, BehavesLikeTheHostAndLeavesItAlone) {
  std::mt19937_64 random{seed()};
  for (int round = 0; round < 10; ++round) {
    Side real{false};
    Side overlaid{true};
    const std::string before = describe_host(overlaid.scratch());
    for (int step = 0; step < 100; ++step) {
      const std::uint64_t choice = random();
      const std::string made = change(real, choice);
      ASSERT_EQ(change(overlaid, choice), made);
      ASSERT_EQ(overlaid.describe(), real.describe()) << "after " << made;
    }
    EXPECT_EQ(describe_host(overlaid.scratch()), before);
  }
}

TEST(Overlay, CopiesADiskByTheBlockUntilItIsFull) {
  const Scratch scratch;
  const std::string path = scratch.write("disk", "boot sector");
  fs::resize_file(path, kGiB);
  HostWorld world{{.overlay = true, .overlay_capacity = 8 * kKiB}};
  const Handle disk = world.adopt(open_file(path, O_RDWR));
  const auto write_at = [&](std::int64_t offset) {
    return world.call({.op = Op::write_at, .handle = disk, .args = {offset}, .data = {'B'}}).result;
  };
  EXPECT_EQ(write_at(0), 1);
  EXPECT_EQ(write_at(kGiB - 1), 1);
  EXPECT_EQ(write_at(kMiB), -ENOSPC);
  EXPECT_EQ(text(world.call({.op = Op::read_at, .handle = disk, .args = {11, 0}})), "Boot sector");
  fs::resize_file(path, 11);
  EXPECT_EQ(scratch.read("disk"), "boot sector");
}

TEST(Overlay, KeepsLocksAndAttributesToItself) {
  const Scratch scratch;
  const std::string path = scratch.write("file", "");
  HostWorld world{{.overlay = true}};
  const auto lock = [&](Handle handle) {
    return world.call({.op = Op::lock_file, .handle = handle, .args = {LOCK_EX}}).result;
  };
  const Handle first{world.call(opening(path, O_RDWR)).result};
  const Handle second{world.call(opening(path, O_RDWR)).result};
  EXPECT_EQ(lock(first), 0);
  EXPECT_EQ(lock(second), -EAGAIN);
  EXPECT_EQ(::flock(open_file(path, O_RDONLY).get(), LOCK_EX | LOCK_NB), 0);
  world.call(closing(first));
  EXPECT_EQ(lock(second), 0);

  const Request get{.op = Op::get_attribute, .path = path, .name = "user.colour"};
  world.call({.op = Op::set_attribute, .path = path, .data = {'r'}, .name = get.name});
  EXPECT_EQ(text(world.call(get)), "r");
  EXPECT_LT(HostWorld{{}}.call(get).result, 0);
}

TEST(Overlay, RefusesWhatItCannotKeepInMemory) {
  const Scratch scratch;
  ASSERT_EQ(::mkfifo((scratch / "fifo").c_str(), DEFFILEMODE), 0);
  const std::string path = scratch.write("input", "precious");
  const Fd inherited{::open(path.c_str(), O_RDONLY)};
  HostWorld world{{.overlay = true}};
  EXPECT_EQ(world.call(opening(scratch / "fifo", O_RDWR)).result, -EROFS);
  EXPECT_GE(world.call(opening("/dev/null", O_WRONLY)).result, 0);

  const auto descriptors = load_all<InheritedDescriptor>(world.call({.op = Op::inheritance}).data);
  const Handle input =
      std::ranges::find(descriptors, inherited.get(), &InheritedDescriptor::number)->handle;
  for (const Op op : {Op::truncate, Op::change_mode, Op::lock_file, Op::control}) {
    EXPECT_EQ(world.call({.op = op, .handle = input}).result, -EROFS) << static_cast<int>(op);
  }
  EXPECT_EQ(world.call({.op = Op::open, .handle = input, .args = {O_WRONLY}}).result, -EROFS);
  world.call({.op = Op::open, .handle = input, .args = {O_RDONLY | O_TRUNC}});

  const Handle disk = world.adopt(open_file(path, O_RDONLY));
  EXPECT_EQ(world.call({.op = Op::write_at, .handle = disk, .data = {'P'}}).result, 1);
  EXPECT_EQ(scratch.read("input"), "precious");
}

}  // namespace
}  // namespace twinvm::test
