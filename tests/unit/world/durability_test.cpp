#include <algorithm>
#include <filesystem>

#include "fixture.h"

namespace twinvm::test {
namespace {

using Durability = WorldTest;

TEST_F(Durability, ASynchronousWriteIsNeverPromised) {
  for (const int flags : {O_SYNC, O_DSYNC}) {
    const Handle file = open("file", O_WRONLY | O_CREAT | flags);
    ASSERT_EQ(agree(writing(file, "first")).result, 5);
    EXPECT_FALSE(world_.anticipate(writing(file, "second")));
  }
}

TEST_F(Durability, NorIsOneToAnInheritedDescriptor) {
  const Fd inherited{::open((scratch_ / "file").c_str(), O_WRONLY | O_CREAT | O_DSYNC, S_IRWXU)};
  HostWorld world{{}};
  const auto all = load_all<InheritedDescriptor>(world.call({.op = Op::inheritance}).data);
  const auto found = std::ranges::find(all, inherited.get(), &InheritedDescriptor::number);
  ASSERT_NE(found, all.end());
  ASSERT_EQ(world.call(writing(found->handle, "first")).result, 5);
  EXPECT_FALSE(world.anticipate(writing(found->handle, "second")));
}

TEST_F(Durability, DescriptorsThatAreKeptForALockDoNotPileUp) {
  const auto open_descriptors = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  };
  const struct flock whole { .l_type = F_WRLCK };
  const Handle file = open("file", O_RDWR | O_CREAT);
  const auto before = open_descriptors();
  agree(
      {.op = Op::lock_range, .handle = file, .args = {F_SETLK}, .data = copy_of(bytes_of(whole))});
  for (int i = 0; i < 5; ++i) {
    agree({.op = Op::close, .handle = open("file", O_RDONLY), .args = {kKeepLocks}});
  }
  EXPECT_EQ(open_descriptors(), before + 1);
  agree({.op = Op::release_locks, .handle = file});
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace twinvm::test
