#include "tools/launch/doctor.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

#include <cerrno>

#include "backends/cpu/tiny_machine.h"
#include "backends/hosts/hosts.h"
#include "backends/kvm/trial.h"
#include "backends/nested/host.h"
#include "base/child.h"
#include "base/cores.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "base/units.h"

namespace twinvm::launch {
namespace {

bool show_trial(std::string_view subject, const cpu::Obstacle& obstacle, std::string_view advice) {
  show(subject, obstacle ? "no: " + *obstacle : "yes", obstacle ? advice : "");
  return !obstacle;
}

std::string access_advice() {
  struct stat device {};
  if (::stat("/dev/kvm", &device) != 0) {
    return "Turn on virtualisation in the firmware and load kvm_intel or kvm_amd. In a virtual "
           "machine, turn on nested virtualisation. Give a container --device /dev/kvm.";
  }
  if (::access("/dev/kvm", R_OK | W_OK) == 0) return "TwinVM needs the KVM of Linux 5.10 or later.";
  const group* owner = ::getgrgid(device.st_gid);
  if (owner == nullptr || device.st_gid == 0 || (device.st_mode & S_IWGRP) == 0) {
    return "Get access with: sudo setfacl -m \"u:$USER:rw\" /dev/kvm";
  }
  return fmt::format("Join its group, then log in again: sudo adduser \"$USER\" {}",
                     owner->gr_name);
}

/// Starts the nested host and repeats a trial in there.
cpu::Obstacle try_nested_host() {
  Pipe complaints;
  const Fd nothing = open_file("/dev/null", O_RDWR);
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  Child trial{{.arguments = {self, "nested", "--", self, "doctor", "--can", "kernels"},
               .descriptors = {{STDIN_FILENO, nothing.get()},
                               {STDOUT_FILENO, nothing.get()},
                               {STDERR_FILENO, complaints.writer.get()}}}};
  complaints.writer = {};
  const Bytes said = read_file(path_to_descriptor(complaints.reader.get()));
  if (trial.wait() == 0) return std::nullopt;
  return std::string{trim(text_of(said))};
}

void show_exit_cost(hosts::Kind host) {
  const auto system = hosts::open(host);
  system->choose(cpu::Level::host, false);
  const Duration cost = cpu::TinyMachine{*system, 3}.measure_exit();
  show("Exit cost", fmt::format("{:.1f} us {}", to_seconds(cost) * 1e6,
                                host == hosts::Kind::direct ? "on the direct back end" : "on KVM"));
}

}  // namespace

int examine() {
  const bool direct = show_trial("Direct", hosts::try_direct(),
                                 "Without it, programs need KVM to run at full speed.");
  const bool access = show_trial("KVM", kvm::try_access(), access_advice());
  const bool programs =
      access && show_trial("Programs", kvm::try_program(),
                           "Another hypervisor may hold the processor. Until it lets go, pass "
                           "--host nested.");
  const bool kernels =
      programs && show_trial("Kernels", kvm::try_kernel(),
                             "This KVM works in software. Booting at full speed needs one that is "
                             "assisted by VT-x or AMD-V.");
  if (direct) show_exit_cost(hosts::Kind::direct);
  if (programs) show_exit_cost(hosts::Kind::native);
  show_cores();

  bool nests = false;
  if (nested::inside()) {
    show("Nested host", "this is it");
  } else {
    nests = show_trial("Nested host", try_nested_host(),
                       "It needs Debian's qemu-system-x86, cpio, kmod and xz-utils, and once the "
                       "package sources.");
  }

  const auto verdict = [&](bool native) {
    return native  ? "runs on this host's KVM"
           : nests ? "runs in the nested host, slowly"
                   : "cannot run";
  };
  const bool directly =
      direct && hosts::choose(hosts::Kind::automatic, hosts::Need::program) == hosts::Kind::direct;
  show("twinvm exec", directly ? "runs on the direct back end" : verdict(programs));
  show("twinvm boot", verdict(kernels));
  return kernels || nests ? EXIT_SUCCESS : EXIT_FAILURE;
}

int answer(const std::string& text) {
  const std::string guests = lowered(text);
  if (guests != "programs" && guests != "kernels") {
    fail("--can: '{}' is neither programs nor kernels", text);
  }
  const cpu::Obstacle obstacle = guests == "programs" ? kvm::try_program() : kvm::try_kernel();
  if (obstacle) say(*obstacle);
  return obstacle ? EXIT_FAILURE : EXIT_SUCCESS;
}

void show(std::string_view subject, std::string_view finding, std::string_view advice) {
  std::string text = fmt::format("{:<13}{}\n", subject, finding);
  if (!advice.empty()) text += fmt::format("{:<13}{}\n", "", advice);
  write_all(STDOUT_FILENO, bytes_of_text(text), "stdout");
}

void show_cores() {
  const std::size_t cores = usable_cores().size();
  show("Cores", std::to_string(cores),
       cores > 1 ? ""
                 : "Both replicas share it: reliable mode runs at half speed and cannot catch a "
                   "defect of that core. Allow TwinVM a second one.");
}

}  // namespace twinvm::launch
