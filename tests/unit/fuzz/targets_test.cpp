#include "unit/fuzz/targets.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "base/fd.h"
#include "support/product.h"

namespace twinvm::fuzz {
namespace {

TEST(FuzzTargets, TakeTheirSeeds) {
  for (const Target& target : targets()) {
    for (const Bytes& seed : target.seeds()) EXPECT_TRUE(target.parse(seed)) << target.name;
  }
}

TEST(FuzzTargets, RefuseTheInputsThatBrokeThem) {
  using std::filesystem::directory_iterator;
  for (const auto& folder : directory_iterator{test::source_path("tests/data/fuzz")}) {
    const auto target =
        std::ranges::find(targets(), folder.path().filename().string(), &Target::name);
    ASSERT_NE(target, targets().end()) << folder;
    for (const auto& input : directory_iterator{folder}) {
      EXPECT_FALSE(target->takes(read_file(input))) << input;
    }
  }
}

}  // namespace
}  // namespace twinvm::fuzz
