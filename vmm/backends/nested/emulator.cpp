#include "backends/nested/emulator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <x86gprintrin.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "backends/nested/image.h"
#include "base/checksum.h"
#include "base/cores.h"
#include "base/error.h"
#include "base/poller.h"
#include "base/units.h"

namespace twinvm::nested {
namespace {

namespace fs = std::filesystem;

// QEMU's descriptors.
constexpr int kQemuLinkFd = 3;
constexpr int kQemuFilePortFd = 4;
constexpr int kStateFd = 5;
constexpr int kMonitorFd = 6;

constexpr Duration kBootLimit = 5min;
constexpr std::size_t kMostCores = 8;

/// The emulated counter is the real one. The kernel's own calibration fails on a busy host.
std::uint64_t tsc_khz() {
  const Instant start = Clock::now();
  const std::uint64_t first = __rdtsc();
  std::this_thread::sleep_for(200ms);
  return static_cast<double>(__rdtsc() - first) / to_seconds(Clock::now() - start) / 1000;
}

std::vector<std::string> machine_options(const fs::path& qemu, std::size_t cores,
                                         std::uint64_t memory) {
  const std::vector<std::pair<std::string, std::string>> pairs{
      {"-machine", "pc,vmport=off,smm=off"},
      {"-accel", "tcg,thread=multi"},
      {"-cpu", "max,la57=off"},
      // One more, because no guest may run on the first (isolcpus=0). Whenever any processor loads
      // x87 state, QEMU rewrites that one's SVM flags without a lock, and now and then loses one.
      {"-smp", std::to_string(cores + 1)},
      {"-m", fmt::format("{}M", memory / kMiB)},
      {"-display", "none"},
      {"-serial", "stdio"},
      {"-device", "virtio-serial-pci,max_ports=3"},
      {"-chardev", fmt::format("socket,id=link,fd={}", kQemuLinkFd)},
      {"-device", "virtserialport,chardev=link,nr=1"},
      {"-chardev", fmt::format("socket,id=files,fd={}", kQemuFilePortFd)},
      {"-device", "virtserialport,chardev=files,nr=2"},
      {"-virtfs", "local,path=/,mount_tag=root,security_model=none,multidevs=remap"},

      {"-kernel", "vmlinux"},
      {"-initrd", "initrd"}};
  std::vector<std::string> options{qemu, "-nodefaults", "-no-user-config", "-no-reboot"};
  for (const auto& [name, value] : pairs) options.insert(options.end(), {name, value});
  return options;
}

/// Changes with whatever a saved state depends on.
Checksum state_version(const std::vector<std::string>& machine) {
  Checksum version = checksum(read_file("/proc/sys/kernel/random/boot_id"));
  for (const std::string& option : machine) version = checksum(bytes_of_text(option), version);
  return checksum(bytes_of(fs::last_write_time(machine.front())), version);
}

/// False if the stream ends or the deadline passes first.
bool read_until(const Fd& stream, std::string_view wanted, Instant deadline) {
  std::string text;
  while (!text.ends_with(wanted)) {
    char letter = 0;
    ssize_t count = 0;
    Poller poller;
    poller.watch(stream.get(), POLLIN, [&](int) { count = ::read(stream.get(), &letter, 1); });
    poller.wait_until(deadline);
    if (count <= 0) return false;
    text += letter;
  }
  return true;
}

fs::path find_qemu() {
  const char* path = std::getenv("PATH");
  std::istringstream folders{fmt::format("{}:/usr/bin", path != nullptr ? path : "")};
  for (std::string folder; std::getline(folders, folder, ':');) {
    fs::path qemu = fs::path{folder} / "qemu-system-x86_64";
    if (qemu.is_absolute() && ::access(qemu.c_str(), X_OK) == 0) return qemu;
  }
  fail("the nested host needs QEMU: install Debian's qemu-system-x86");
}

}  // namespace

Emulator::Emulator(std::uint64_t memory)
    : console_(checked(::memfd_create("console", MFD_CLOEXEC), "memfd_create")) {
  const std::size_t cores = std::min(usable_cores().size(), kMostCores);
  memory = std::bit_ceil(std::max(memory, kGiB));  // Few sizes mean few saved states.
  machine_ = machine_options(find_qemu(), cores, memory);
  image_ = prepare_image();

  const fs::path states = image_ / fmt::format("{}x{}G", cores, memory / kGiB);
  state_ = states / fmt::format("{:016x}", state_version(machine_));
  Fd state;
  {
    const Fd lock = lock_for_making(states);
    if (!fs::exists(state_)) {
      fs::remove_all(states);
      fs::create_directory(states);
      boot_and_save();
    }
    state = open_file(state_, O_RDONLY);
  }
  start({"-incoming", fmt::format("fd:{}", kStateFd)}, {{kStateFd, state.get()}});
}

void Emulator::boot_and_save() {
  const fs::path unfinished = state_.native() + ".new";

  auto [monitor, monitor_there] = socket_pair(SOCK_STREAM);
  // Nothing here is a security boundary, and every check costs an emulated processor dearly.
  const std::string kernel_options = fmt::format(
      "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 randomize_kstack_offset=off "
      "apparmor=0 audit=0 nowatchdog no_timer_check cryptomgr.notests tsc=reliable "
      "isolcpus=0 tsc_early_khz={}",
      tsc_khz());
  start({"-append", kernel_options, "-chardev", fmt::format("socket,id=monitor,fd={}", kMonitorFd),
         "-mon", "monitor"},
        {{kMonitorFd, monitor_there.get()}});
  monitor_there = {};

  const Instant deadline = Clock::now() + kBootLimit;
  if (!read_until(link_, "\n", deadline)) fail_with_console();
  // The shell sees only the part of the path that we named, since QEMU runs in the image's folder.
  const std::string save = fmt::format(
      "migrate_set_parameter max-bandwidth 100G\nmigrate \"exec:cat >{}\"\ninfo migrate\nquit\n",
      unfinished.lexically_relative(image_).native());
  write_all(monitor.get(), bytes_of_text(save), "QEMU's monitor");
  if (!read_until(monitor, "status: completed", deadline) || qemu_->wait_until(deadline) != 0) {
    fail_with_console();
  }
  fs::rename(unfinished, state_);
}

void Emulator::start(const std::vector<std::string>& options, std::map<int, int> descriptors) {
  auto [link, link_there] = socket_pair(SOCK_STREAM);
  auto [file_port, file_port_there] = socket_pair(SOCK_STREAM);
  const Fd nothing = open_file("/dev/null", O_RDONLY);
  descriptors.insert({{STDIN_FILENO, nothing.get()},
                      {STDOUT_FILENO, console_.get()},
                      {STDERR_FILENO, console_.get()},
                      {kQemuLinkFd, link_there.get()},
                      {kQemuFilePortFd, file_port_there.get()}});
  Launch launch{.arguments = machine_,
                .environment = {"PATH=/usr/bin:/bin"},
                .directory = image_,
                .descriptors = std::move(descriptors),
                // Its own session keeps the terminal's signals from it.
                .prepare = [] { return ::setsid() >= 0; }};
  launch.arguments.insert(launch.arguments.end(), options.begin(), options.end());
  qemu_.emplace(launch);
  link_ = std::move(link);
  file_port_ = std::move(file_port);
}

void Emulator::fail_with_console() {
  constexpr std::size_t kMostShown = 4 * kKiB;
  const std::optional<int> status = qemu_->wait_until(Clock::now() + 1s);
  if (status && shell_status(*status) == EXIT_FAILURE) {
    std::error_code ignored;
    fs::remove(state_, ignored);  // QEMU may have refused it. The next run makes another.
  }
  const Bytes console = read_file(path_to_descriptor(console_.get()));
  fail("the nested host {}. Its console ends:\n{}",
       status ? fmt::format("stopped, and QEMU's status is {}", shell_status(*status))
              : "does not answer",
       trim(text_of(ByteView{console}.last(std::min(console.size(), kMostShown)))));
}

}  // namespace twinvm::nested
