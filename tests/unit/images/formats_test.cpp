// qcow2 and raw images, and how they are told apart.

#include "unit/images/fixture.h"
#include "world/disk/disk.h"

namespace twinvm::test {
namespace {

class DiskFormats : public ImageTest {
 protected:
  static std::string start_of(const std::string& spec, std::int64_t size = 4) {
    return std::string{text_of(
        pc::open_disk(spec, false).file->perform({.op = Op::read_at, .args = {size}}).data)};
  }

  /// As a guest's write is made.
  static void write(const std::string& spec, const std::string& text) {
    Telemetry telemetry;
    ras::Health health{telemetry};
    const pc::DiskImage image = pc::open_disk(spec, false);
    ras::Disk disk{"disk0", image.file, image.mirror, 1min, health};
    ASSERT_EQ(disk.perform({.op = Op::write_at, .data = copy_of(bytes_of_text(text))}).result,
              text.size());
  }

  void expect_refused_and_unchanged(const std::string& name, const std::string& cause) const {
    const std::string before = scratch_.read(name);
    EXPECT_THAT([&] { pc::open_disk(scratch_ / name, false); }, is_refused_with(cause));
    EXPECT_TRUE(scratch_.read(name) == before);
  }

  std::string base_ = scratch_.write("base", "base" + std::string(kMiB - 4, 'x'));
};

TEST_F(DiskFormats, WritesGoToTheTopOfAChainAndToItsMirror) {
  converted(base_, "middle");
  const std::string middle = scratch_.read("middle");
  const std::string top = qcow2("my, top.qcow2", {"-F", "qcow2", "-b", "middle"});
  EXPECT_EQ(start_of(top), "base");

  const Scratch elsewhere;
  write(top + ",mirror=" + elsewhere / "mirror", "top");
  EXPECT_EQ(start_of(top, 6), "topexx");
  EXPECT_EQ(start_of(elsewhere / "mirror", 6), "topexx");
  EXPECT_TRUE(scratch_.read("middle") == middle);
  EXPECT_EQ(run({{"qemu-img", "check", top}}).status, 0);
}

TEST_F(DiskFormats, ARawDiskWhoseGuestWritesAHeaderStaysRaw) {
  qcow2("plain", {"1M"});
  qcow2("thief", {"-F", "raw", "-b", base_});
  for (const std::string header : {"plain", "thief"}) {
    for (const std::string name : {"disk.img", "disk.raw"}) {
      const std::string disk = scratch_.write(header + name, std::string(kMiB, '\0'));
      write(disk, scratch_.read(header));
      EXPECT_EQ(start_of(disk), "QFI\xfb");
    }
  }
  // A copy has lost its mark, and still leads to no file of the host's.
  std::filesystem::copy_file(scratch_ / "thiefdisk.img", scratch_ / "copy.img");
  expect_refused_and_unchanged("copy.img", "add ,format=qcow2");
  EXPECT_EQ(start_of(scratch_ / "copy.img,format=raw,ro"), "QFI\xfb");
  EXPECT_EQ(start_of(scratch_ / "copy.img,ro,format=QCOW2"), "base");
}

TEST_F(DiskFormats, ARawBackingFileIsNeverLookedInto) {
  qcow2("header", {"-F", "raw", "-b", base_});
  EXPECT_EQ(start_of(qcow2("top.qcow2", {"-F", "raw", "-b", "header"})), "QFI\xfb");
}

TEST_F(DiskFormats, DamagedTruncatedAndLoopingImages) {
  must_run({{"qemu-img", "convert", "-f", "raw", "-O", "qcow2", base_, scratch_ / "whole.qcow2"}});
  const std::string whole = scratch_.read("whole.qcow2");
  scratch_.write("short.qcow2", whole.substr(0, whole.size() / 2));
  expect_refused_and_unchanged("short.qcow2", "is damaged or truncated");
  qcow2("above.qcow2", {"-u", "-F", "qcow2", "-b", "short.qcow2", "1M"});
  expect_refused_and_unchanged("above.qcow2", "short.qcow2 is damaged or truncated");
  scratch_.write("header.qcow2", std::string{whole}.replace(20, 4, "junk"));
  expect_refused_and_unchanged("header.qcow2", "not a sound qcow2 image");
  scratch_.write("named.qcow2", scratch_.read("base"));
  expect_refused_and_unchanged("named.qcow2", "not in qcow2 format");

  qcow2("a.qcow2", {"-u", "-F", "qcow2", "-b", "b.qcow2", "1M"});
  expect_refused_and_unchanged("a.qcow2", "b.qcow2\", and there is no such file");
  qcow2("b.qcow2", {"-u", "-F", "qcow2", "-b", "a.qcow2", "1M"});
  expect_refused_and_unchanged("a.qcow2", "form a loop");
  qcow2("apart.qcow2", {"-o", "data_file=" + scratch_ / "data", "1M"});
  expect_refused_and_unchanged("apart.qcow2", "keeps its data in another file");
}

}  // namespace
}  // namespace twinvm::test
