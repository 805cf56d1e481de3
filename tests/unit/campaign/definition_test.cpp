#include "tools/campaign/definition.h"

#include <fstream>

#include "unit/campaign/fixture.h"

namespace twinvm::campaign {
namespace {

TEST(CampaignDefinition, NoticesAChangeAnywhereInADisk) {
  const test::Scratch scratch;
  const std::string disk = scratch.write("a,disk", "");
  std::filesystem::resize_file(disk, 65 * kMiB);
  Definition before{{.disks = {disk + ",ro,serial=a"}}};
  before.subject.take_fingerprints({});
  std::fstream{disk}.seekp(65 * kMiB - 1).put('x');
  Definition after = before;
  after.subject.take_fingerprints({});
  EXPECT_THAT(difference(before, after).value_or(""), testing::HasSubstr("was not the same"));

  std::string& sums = before.subject.files.begin()->second;
  sums.resize(sums.find(' '));
  EXPECT_EQ(difference(before, after), std::nullopt) << "as an earlier TwinVM stored it";
}

}  // namespace
}  // namespace twinvm::campaign
