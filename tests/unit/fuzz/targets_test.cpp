#include "unit/fuzz/targets.h"

#include <gtest/gtest.h>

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
  for (const Target& target : targets()) {
    const std::filesystem::path folder = test::source_path("tests/data/fuzz");
    if (!exists(folder / target.name)) continue;
    for (const auto& entry : std::filesystem::directory_iterator{folder / target.name}) {
      EXPECT_NO_THROW(target.takes(read_file(entry))) << entry;
    }
  }
}

}  // namespace
}  // namespace twinvm::fuzz
