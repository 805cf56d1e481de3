#include "tools/images/command.h"

#include <fmt/format.h>
#include "base/error.h"
#include "base/shell_word.h"
#include "platforms/pc/command_disk.h"

namespace twinvm::images {
namespace {

/// `stty` also waits until all output has left, which keeps that in step with what is told.
constexpr const char* kScript = R"(export HOME=/root PATH="$PATH:/usr/sbin:/sbin"
tell() {{
  stty {modes} <&3
  echo "$1" | dd of="$0" bs=4096 seek={page} conv=sync,notrunc,fsync 2>/dev/null
}}
if [ -d /run/systemd/system ]; then
  systemctl start multi-user.target
  if systemctl --quiet is-active cloud-config.target; then systemctl start cloud-final.service; fi
fi
exec 3<>/dev/ttyS0 >&3 2>&3
trap : INT QUIT
dmesg -n 1
cd "$HOME" 2>/dev/null || cd /
{mounts}tell {begins}
(exec {command}) {input} 3>&-
tell $?
exit
)";

constexpr const char* kMount =
    R"(if ! {{ mkdir -p /mnt/{0} && mount -t virtiofs {0} /mnt/{0}; }}; then tell {1}; exit; fi
)";

/// For each CommandInput.
constexpr std::array kRedirections{"<&3", "</dev/null", "0>/dev/null"};

}  // namespace

Bytes make_command_disk(const GuestCommand& command) {
  std::vector<std::string> words;
  std::ranges::transform(command.words, std::back_inserter(words), shell_word);
  std::string mounts;
  for (const pc::SharedFolder& share : command.shares)
    mounts += fmt::format(kMount, share.tag, status::kFailure);
  if (!command.shares.empty()) mounts += fmt::format("cd /mnt/{}\n", command.shares.front().tag);

  const auto script = [&](std::size_t page) {
    return fmt::format(
        kScript, fmt::arg("modes", command.to_terminal ? "opost" : "-opost"),
        fmt::arg("page", page), fmt::arg("mounts", mounts),
        fmt::arg("begins", pc::CommandDisk::kBegins), fmt::arg("command", fmt::join(words, " ")),
        fmt::arg("input", kRedirections.at(static_cast<std::size_t>(command.input))));
  };
  const std::size_t pages = script(SIZE_MAX).size() / kPageSize + 1;
  Bytes disk = copy_of(bytes_of_text(script(pages)));
  disk.resize((pages + 1) * kPageSize, '\n');
  return disk;
}

std::string command_arguments(std::size_t disk) {
  if (disk > 'z' - 'a') fail("a command needs one of the first 26 disks for itself");
  return fmt::format(R"(job="/bin/sh /dev/vd{0}" systemd.run="/bin/sh /dev/vd{0}" )"
                     "systemd.run_success_action=poweroff systemd.run_failure_action=poweroff "
                     "systemd.mask=serial-getty@ttyS0.service systemd.show_status=false",
                     static_cast<char>('a' + disk));
}

}  // namespace twinvm::images
