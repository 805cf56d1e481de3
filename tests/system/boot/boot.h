#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "support/command.h"
#include "support/report.h"
#include "support/scratch.h"

namespace twinvm::test {

/// Where an image that make-images knows is. It is made if it is missing.
std::filesystem::path image_folder(std::string_view name);

/// Runs `twinvm boot` with a report and an event file in a scratch folder.
class BootTest : public testing::Test {
 protected:
  /// One of guest/tests/bare.
  Command bare(std::string_view name, const Arguments& options = {}) const;
  /// An image that make-images knows.
  Command linux_image(std::string_view name, const Arguments& options = {}) const;

  /// With no kernel but the disk's own.
  Command from_disk(const std::string& disk, const Arguments& options = {}) const;

  /// An empty ext4 file system.
  std::string make_disk() const;
  testing::AssertionResult disk_is_clean(const std::string& disk) const;
  std::string read_from_disk(const std::string& disk, const std::string& path) const;

  Report report() const { return Report{scratch_ / "report"}; }
  testing::AssertionResult never_diverged() const;

  Scratch scratch_;

 private:
  Command boot(Arguments arguments, const Arguments& options) const;
};

/// The same in each mode.
class BootModeTest : public BootTest, public testing::WithParamInterface<std::string> {
 protected:
  Arguments in_mode(Arguments options = {}) const;
};

inline auto both_modes() { return testing::Values<std::string>("performance", "reliable"); }
inline std::string parameter_name(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

/// What programs wrote to a Linux console: without carriage returns and the kernel's own lines.
std::string program_output(std::string_view console);

/// "PREFIX1\nPREFIX2\n" and so on, from `first` to `last`.
std::string numbered_lines(std::string_view prefix, int first, int last);

/// A raw disk whose GRUB starts an image of make-images, and that has these files too.
std::string make_bootable_disk(const Scratch& scratch, std::string_view image,
                               const std::string& arguments,
                               std::map<std::string, std::string> files = {});

}  // namespace twinvm::test
