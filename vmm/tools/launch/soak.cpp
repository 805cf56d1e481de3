#include "tools/launch/soak.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "backends/hosts/hosts.h"
#include "backends/kvm/trial.h"
#include "base/child.h"
#include "base/error.h"
#include "base/private_file.h"
#include "base/units.h"
#include "platforms/pc/guest.h"
#include "tools/images/archive.h"
#include "tools/launch/doctor.h"
#include "tools/launch/run.h"

extern "C" const char twinvm_soak_start[];
extern "C" const char twinvm_soak_end[];

namespace twinvm::launch {
namespace {

struct SoakTrial {
  std::string subject;
  Arguments command;  ///< Of twinvm.
  Arguments guest;    ///< What follows the options.
};

std::string own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

utsname host_system() {
  utsname system{};
  ::uname(&system);
  return system;
}

void describe_host() {
  std::map<std::string, std::string> facts;
  std::ifstream cpuinfo{"/proc/cpuinfo"};
  for (std::string line; std::getline(cpuinfo, line) && !line.empty();) {
    const std::size_t colon = line.find(':');
    facts.emplace(trim(line.substr(0, colon)), trim(line.substr(colon + 1)));
  }
  show("TwinVM", trim(capture({.arguments = {own_program(), "--version"}}).out));
  show("Linux", host_system().release);
  show("Processor",
       fmt::format("{}; family {}, model {}, stepping {}, microcode {}", facts["model name"],
                   facts["cpu family"], facts["model"], facts["stepping"], facts["microcode"]));
  show("Flags", facts["flags"]);
  show("Paging",
       pc::host_may_shadow_page_tables() ? "KVM has neither EPT nor NPT" : "KVM has EPT or NPT");
  show_cores();
}

/// True if lockstep has held.
bool run_trial(const SoakTrial& trial, const std::filesystem::path& folder, Duration length) {
  constexpr std::size_t kMostEvents = 10;
  const std::string report = folder / "report", events = folder / "events";
  Arguments arguments{own_program()};
  arguments.insert(arguments.end(), trial.command.begin(), trial.command.end());
  arguments.insert(arguments.end(),
                   {"--interval=10ms", "--core=none", "--report", report, "--events", events});
  arguments.insert(arguments.end(), trial.guest.begin(), trial.guest.end());
  std::filesystem::remove(report);
  const Captured run = capture({.arguments = arguments}, [&](Child& child) {
    if (!child.wait_until(Clock::now() + length + 30s * host_patience())) child.signal(SIGKILL);
    return child.wait();
  });

  const auto figures = nlohmann::json::parse(std::ifstream{report}, nullptr, false);
  const auto count = [&](const char* name) {
    return figures.is_object() ? figures.value(name, 0) : 0;
  };
  const bool holds = run.status == 0 && count("divergences") == 0;
  show(trial.subject,
       fmt::format("{}: {} divergences in {} checkpoints, and status {}", holds ? "holds" : "FAILS",
                   count("divergences"), count("checkpoints"), run.status));
  if (holds) return true;
  const std::string said = run.out + run.err;
  show("", trim(std::string_view{said}.substr(said.size() - std::min(said.size(), 4 * kKiB))));
  std::ifstream lines{events};
  std::string line;
  for (std::size_t shown = 0; shown < kMostEvents && std::getline(lines, line); ++shown)
    show("", line);
  return false;
}

}  // namespace

int soak(const SoakOptions& options) {
  describe_host();
  const TemporaryFolder folder;
  const std::string program = folder / "soak", initrd = folder / "initrd";
  const std::string code{twinvm_soak_start, twinvm_soak_end};
  write_all(open_file(program, O_WRONLY | O_CREAT, S_IRWXU).get(), bytes_of_text(code), program);
  write_all(open_file(initrd, O_WRONLY | O_CREAT).get(),
            images::make_archive("newc", "", {{"init", code}}), initrd);

  const std::string kernel = !options.kernel.empty()
                                 ? options.kernel
                                 : std::string{"/boot/vmlinuz-"} + host_system().release;
  const auto obstacle_to_booting = [&]() -> cpu::Obstacle {
    if (cpu::Obstacle obstacle = kvm::try_kernel()) return obstacle;
    if (!options.kernel.empty() || ::access(kernel.c_str(), R_OK) == 0) return std::nullopt;
    return fmt::format("{} cannot be read; name any Linux with --kernel", kernel);
  };
  constexpr int kTrials = 3;
  const Duration each = options.length / kTrials;
  const std::string seconds = std::to_string(each / 1s);
  const std::array<std::pair<SoakTrial, cpu::Obstacle>, kTrials> trials{{
      {{"Direct", {"exec", "--host=direct"}, {"--", program, seconds}}, hosts::try_direct()},
      {{"Programs", {"exec", "--host=native"}, {"--", program, seconds}}, kvm::try_program()},
      {{"Kernels",
        {"boot", "--host=native", "--kernel", kernel, "--initrd", initrd},
        {"--append", "pti=on -- " + seconds + " off"}},
       obstacle_to_booting()},
  }};

  unsigned held = 0, failed = 0;
  for (const auto& [trial, obstacle] : trials) {
    if (obstacle) {
      show(trial.subject, "not tried: " + *obstacle);
    } else {
      ++(run_trial(trial, folder.path(), each) ? held : failed);
    }
  }
  show("Lockstep", failed != 0 ? "does not hold here. Please report that, with all of this text"
                   : held != 0 ? "holds in all that was tried"
                               : "could not be tried");
  return failed == 0 && held != 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace twinvm::launch
