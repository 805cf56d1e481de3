#pragma once

#include <gmock/gmock.h>

#include "base/error.h"
#include "platforms/pc/disk_image.h"
#include "support/disk.h"
#include "tools/images/search.h"

namespace twinvm::test {

/// Matches a function that throws an Error with this in its message.
inline auto is_refused_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

class ImageTest : public testing::Test {
 protected:
  std::string image(const std::string& table, const std::vector<Partition>& partitions) const {
    return make_image(scratch_, "disk", table, partitions);
  }

  /// "KERNEL|INITRD|ARGUMENTS"
  static std::string found_on(const std::string& path) {
    const pc::DiskImage disk = pc::open_disk(path, false);
    const auto read = [&](std::int64_t offset, std::int64_t size) {
      return disk.file->perform({.op = Op::read_at, .args = {size, offset}}).data;
    };
    const images::BootFiles files = images::find_boot_files({{disk.size, read}}, 60s);
    return fmt::format("{}|{}|{}", text_of(files.kernel), text_of(files.initrd), files.arguments);
  }

  std::string qcow2(const std::string& name, const Arguments& options) const {
    Arguments arguments{"qemu-img", "create", "-q", "-f", "qcow2", scratch_ / name};
    arguments.insert(arguments.end(), options.begin(), options.end());
    must_run({arguments});
    return scratch_ / name;
  }

  std::string converted(const std::string& raw, const std::string& name) const {
    must_run({{"qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", raw, scratch_ / name}});
    return scratch_ / name;
  }

  Scratch scratch_;
};

}  // namespace twinvm::test
