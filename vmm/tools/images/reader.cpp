#include "tools/images/reader.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <fstream>

#include "base/error.h"
#include "base/passing.h"
#include "world/descriptors.h"
#include "world/host_file.h"

namespace twinvm::images {
namespace {

constexpr std::uint64_t kMostRead = 2 * kGiB;
constexpr rlim_t kLargestOutput = kGiB;
constexpr int kFirstDiskFd = 3;

constexpr const char* kReadersCalls =
    "access arch_prctl brk close execve exit_group fcntl fstat futex getpid getppid getrandom "
    "lseek madvise mmap mprotect mremap munmap newfstatat prctl pread64 prlimit64 rseq "
    "rt_sigaction rt_sigprocmask sendmsg set_robust_list set_tid_address statfs write";

std::vector<sock_filter> make_filter() {
  const std::unique_ptr<void, decltype(&::seccomp_release)> owner{
      ::seccomp_init(SCMP_ACT_ERRNO(EPERM)), ::seccomp_release};
  const auto add = [&](std::uint32_t action, const std::string& call) {
    if (::seccomp_rule_add(owner.get(), action, ::seccomp_syscall_resolve_name(call.c_str()), 0) <
        0) {
      fail("cannot make a seccomp filter");
    }
  };
  std::istringstream names{kReadersCalls};
  for (std::string name; names >> name;) add(SCMP_ACT_ALLOW, name);
  for (const char* name : {"read", "openat"}) add(SCMP_ACT_NOTIFY, name);
  add(SCMP_ACT_ERRNO(EINVAL),
      "readlink");  // It would follow /proc/self/fd to names that do not exist.
  const Fd program = memory_file();
  ::seccomp_export_bpf(owner.get(), program.get());
  return load_all<sock_filter>(read_file(path_to_descriptor(program.get())));
}

/// In the child. It sends the descriptor on which its calls are announced.
bool submit_to(std::vector<sock_filter>& filter, const Fd& parent) {
  const rlimit output{kLargestOutput, kLargestOutput}, memory{2 * kMostRead, 2 * kMostRead};
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  ::setrlimit(RLIMIT_FSIZE, &output);
  ::setrlimit(RLIMIT_AS, &memory);
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) return false;
  const Fd notices{static_cast<int>(
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program))};
  return notices && send_with(parent.get(), bytes_of(program.len), notices, 0) > 0;
}

}  // namespace

Reader::Reader(std::vector<DiskView> disks, Duration patience) : patience_(patience) {
  for (DiskView& view : disks) {
    const Disk& disk = disks_.emplace_back(Disk{std::move(view), memory_file()});
    checked(::ftruncate(disk.file.get(), static_cast<off_t>(disk.view.size)), "ftruncate");
  }
}

Captured Reader::run(const std::vector<std::string>& command) {
  std::vector<sock_filter> filter = make_filter();
  const int socket_there = kFirstDiskFd + static_cast<int>(disks_.size());
  const auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
  Launch launch{.arguments = {"grub-fstest", fmt::format("--diskcount={}", disks_.size()), "--"},
                .environment = {"LC_ALL=C", "PATH=/usr/local/bin:/usr/bin"},
                .descriptors = {{socket_there, theirs.get()}},
                .prepare = [&] { return submit_to(filter, Fd{socket_there}); }};
  for (int fd = kFirstDiskFd; const Disk& disk : disks_) {
    launch.arguments.push_back(path_to_descriptor(fd));
    launch.descriptors[fd++] = disk.file.get();
  }
  launch.arguments.insert(launch.arguments.end(), command.begin(), command.end());
  const auto wait = [this, socket = ours.get()](Child& child) {
    Fd notices;
    Bytes ignored(sizeof(sock_fprog::len));
    checked(receive_with(socket, ignored, notices), "grub-fstest");
    return supervise(child, notices);
  };
  try {
    return capture(std::move(launch), wait);
  } catch (const Error& error) {
    if (error.exit_status() == status::kFailure) throw;
    fail("finding a kernel on a disk needs Debian's grub-common, and seccomp: {}", error.what());
  }
}

int Reader::supervise(Child& child, const Fd& notices) {
  const Instant start = Clock::now();
  for (bool has_read = false;;) {
    std::array events{pollfd{child.ended().get(), POLLIN}, pollfd{notices.get(), POLLIN}};
    const timespec left =
        to_timespec(std::max<Duration>(patience_ - spent_ - (Clock::now() - start), 0s));
    if (TEMP_FAILURE_RETRY(::ppoll(events.data(), events.size(), &left, nullptr)) <= 0 ||
        to_duration(left) == 0s) {
      fail(
          "reading the disk has taken {:.0f} s, so its partitions or files may be damaged, or form "
          "a loop",
          to_seconds(patience_));
    }
    if ((events[1].revents & POLLIN) == 0) break;
    seccomp_notif notice{};
    if (::ioctl(notices.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0) continue;
    seccomp_notif_resp answer{.id = notice.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (notice.data.nr == SYS_read) {
      has_read =
          fill_for_read(child.pid(), static_cast<int>(notice.data.args[0]), notice.data.args[2]) ||
          has_read;
    } else if (has_read) {
      answer = {.id = notice.id, .error = -EACCES};
    }
    ::ioctl(notices.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
  spent_ += Clock::now() - start;
  return child.wait();
}

/// False if that is no disk.
bool Reader::fill_for_read(pid_t reader, int descriptor, std::size_t size) {
  for (Disk& disk : disks_) {
    std::error_code ignored;
    if (!std::filesystem::equivalent(fmt::format("/proc/{}/fd/{}", reader, descriptor),
                                     path_to_descriptor(disk.file.get()), ignored))
      continue;
    std::string label;
    std::uint64_t offset = 0;
    if (!(std::ifstream{fmt::format("/proc/{}/fdinfo/{}", reader, descriptor)} >> label >>
          offset)) {
      fail("cannot tell where grub-fstest reads");
    }
    fill(disk, offset, size);
    return true;
  }
  return false;
}

void Reader::fill(Disk& disk, std::uint64_t offset, std::size_t size) {
  constexpr std::uint64_t kPiece = 256 * kKiB;
  const std::uint64_t end = std::min(offset + std::min(size, kMostRead), disk.view.size);
  for (std::uint64_t at = round_down(offset, kPiece); at < end; at += kPiece) {
    if (!disk.filled.insert(at).second) continue;
    if ((filled_ += kPiece) > kMostRead)
      fail("the disk's boot files seem to be larger than {} GiB", kMostRead / kGiB);
    world::write_range(disk.file.get(), at,
                       disk.view.read(at, std::min(kPiece, disk.view.size - at)), "memory");
  }
}

}  // namespace twinvm::images
