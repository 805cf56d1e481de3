#include "system/boot/boot.h"

#include <filesystem>
#include <regex>
#include <stdexcept>

#include "support/disk.h"
#include "support/product.h"

namespace twinvm::test {
namespace {

/// Emulation on a busy host is that slow.
constexpr Duration kLinuxTimeout = 20min;

}  // namespace

std::filesystem::path image_folder(std::string_view name) {
  const auto images = std::filesystem::path{twinvm_binary()}.parent_path() / "images";
  if (!std::filesystem::exists(images / name) || std::filesystem::is_empty(images / name)) {
    const Outcome made =
        run({.arguments = {source_path("tests/system/boot/make-images"), images, std::string{name}},
             .timeout = kLinuxTimeout});
    if (made.status != 0) throw std::runtime_error("cannot make the image: " + made.err);
  }
  return images / name;
}

Command BootTest::boot(Arguments arguments, const Arguments& options) const {
  arguments.insert(arguments.begin(), {twinvm_binary(), "boot", "--report", scratch_ / "report",
                                       "--events", scratch_ / "events"});
  arguments.insert(arguments.end(), options.begin(), options.end());
  return {.arguments = arguments};
}

Command BootTest::bare(std::string_view name, const Arguments& options) const {
  return boot({"--memory", "16M", "--kernel", guest_program("bare_" + std::string{name})}, options);
}

Command BootTest::linux_image(std::string_view name, const Arguments& options) const {
  const auto folder = image_folder(name);
  Command command = boot(
      {"--memory", "256M", "--kernel", folder / "vmlinuz", "--initrd", folder / "initrd"}, options);
  command.timeout = kLinuxTimeout;
  return command;
}

Command BootTest::from_disk(const std::string& disk, const Arguments& options) const {
  Command command = boot({"--disk", disk}, options);
  command.timeout = kLinuxTimeout;
  return command;
}

std::string BootTest::make_disk() const {
  std::string disk = scratch_ / "disk";
  const Outcome made = run(
      {.arguments = {"/sbin/mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", disk, "8M"}});
  if (made.status != 0) throw std::runtime_error("mke2fs: " + made.err);
  return disk;
}

testing::AssertionResult BootTest::disk_is_clean(const std::string& disk) const {
  const Outcome check = run({.arguments = {"/sbin/e2fsck", "-fn", disk}});
  return check.status == 0 ? testing::AssertionSuccess() : testing::AssertionFailure() << check;
}

std::string BootTest::read_from_disk(const std::string& disk, const std::string& path) const {
  return run({.arguments = {"/sbin/debugfs", "-R", "cat " + path, disk}}).out;
}

testing::AssertionResult BootTest::never_diverged() const {
  if (report().count("divergences") == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << scratch_.read("events");
}

Arguments BootModeTest::in_mode(Arguments options) const {
  options.insert(options.end(), {"--mode", GetParam()});
  return options;
}

std::string program_output(std::string_view console) {
  // The kernel does not wait for a program to finish its line.
  const std::regex noise{R"(\[ *[0-9]+\.[0-9]+\] [^\n]*\n|\r)"};
  return std::regex_replace(std::string{console}, noise, "");
}

std::string numbered_lines(std::string_view prefix, int first, int last) {
  std::string text;
  for (int number = first; number <= last; ++number)
    text.append(prefix).append(std::to_string(number) + "\n");
  return text;
}

std::string make_bootable_disk(const Scratch& scratch, std::string_view image,
                               const std::string& arguments,
                               std::map<std::string, std::string> files) {
  for (const std::string name : {"vmlinuz", "initrd"})
    files[name] = text_of(read_file(image_folder(image) / name));
  files["grub/grub.cfg"] = "menuentry small { linux /vmlinuz " + arguments + "; initrd /initrd; }";
  return make_image(scratch, "bootable", "gpt", {{"ext4", files}});
}

}  // namespace twinvm::test
