#include "tools/launch/campaign_golden.h"

#include <fcntl.h>
#include <poll.h>

#include "base/child.h"
#include "platforms/process/program.h"
#include "tools/launch/boot.h"
#include "tools/launch/recording.h"
#include "world/net/backend.h"

namespace twinvm::launch {
namespace {

/// The name under which the golden run's network reaches the nested host.
constexpr const char* kGoldenFrames = "golden-frames";

BootOptions boot_options_of(const campaign::Subject& subject) {
  BootOptions options{.kernel = subject.kernel,
                      .initrd = subject.initrd,
                      .append = subject.append,
                      .disks = subject.disks};
  if (subject.memory != 0) options.run.memory = subject.memory;
  options.run.cpus = subject.cpus;
  options.run.overlay = true;
  options.run.machine.speedups.shortcuts = false;  // No fault could be placed within a lease.
  options.at_link_address = true;                  // Faults are named by the kernel's symbols.
  return options;
}

Fd golden_network(const campaign::Subject& subject, std::optional<net::Backend>& owner) {
  if (subject.network.empty()) return {};
  if (Fd frames = nested::handed_over(kGoldenFrames)) return frames;
  return owner.emplace(subject.network, Arguments{}).take_frames();
}

GuestMaker golden_guest(const campaign::Subject& subject, std::optional<net::Backend>& network) {
  if (subject.booted())
    return prepare_pc(boot_options_of(subject), golden_network(subject, network));
  process::Invocation invocation{.arguments = subject.command,
                                 .environment = current_environment(),
                                 .cpus = subject.cpus,
                                 .traps_x87_stores = true};
  if (subject.memory != 0) invocation.memory = subject.memory;
  return [invocation](HostWorld& /*host*/) { return process::make_program(invocation); };
}

/// Room for the golden run and for the replicas of two jobs. The nested host's RAM costs nothing
/// until it is touched.
nested::Job campaign_job(const campaign::Subject& subject) {
  return {.memory = nested::kDefaultMemory + 4 * subject.memory};
}

}  // namespace

Bytes read_campaign_input(const CampaignPlan& plan) {
  constexpr std::chrono::milliseconds kSilence = 3s;
  if (!plan.input.empty() && plan.input != "-") return read_file(plan.input);
  if (plan.input.empty() && ::isatty(STDIN_FILENO) != 0) return {};
  Bytes input;
  Bytes buffer(64 * kKiB);
  for (bool told = false;;) {
    pollfd event{.fd = STDIN_FILENO, .events = POLLIN};
    if (::poll(&event, 1, told ? -1 : static_cast<int>(kSilence.count())) == 0) {
      say("waiting for the end of stdin, which is the guest's input; --input /dev/null gives none");
      told = true;
      continue;
    }
    const ssize_t count = TEMP_FAILURE_RETRY(::read(STDIN_FILENO, buffer.data(), buffer.size()));
    // Under nohup, stdin is not open for reading.
    if (count == 0 || (count < 0 && errno == EBADF)) return input;
    input.insert(input.end(), buffer.begin(), buffer.begin() + checked(count, "stdin"));
  }
}

Bytes record_golden(const CampaignPlan& plan, ByteView input) {
  const campaign::Subject& subject = plan.definition.subject;
  if (::isatty(STDERR_FILENO) != 0) say("recording the golden run");
  const bool uses_points =
      !plan.definition.model.is_traced() && !plan.definition.model.hits_monitor();
  std::optional<net::Backend> network;
  Bytes bytes;
  experiment::Golden::record(*hosts::open(plan.host), golden_guest(subject, network), input,
                             {.interval = subject.interval,
                              .points = uses_points ? subject.points : 0,
                              .patience = host_patience(),
                              .cpu = cpu::parse_level(subject.cpu)},
                             state::sink_of(bytes));
  return bytes;
}

hosts::Kind host_for_campaign(hosts::Kind wanted, const campaign::Definition& definition,
                              const campaign::Store* source) {
  using enum hosts::Need;
  const bool hits_control = std::ranges::count(definition.model.targets, "control") != 0;
  const hosts::Need need = definition.subject.booted() ? kernel
                           : hits_control              ? program_on_kvm
                                                       : program;
  if (source == nullptr) return hosts::choose(wanted, need);
  const campaign::GoldenRun golden = source->golden_runs().front();
  state::Reader reader{source->golden_bytes(golden.id), state::Content::golden_run,
                       "the golden run of " + source->path()};
  return host_for_recording(wanted, need, {state::read_origin(reader), golden.host},
                            reader.version());
}

int record_in_nested_host(const CampaignPlan& plan) {
  const campaign::Subject& subject = plan.definition.subject;
  // Out here a kernel is prepared far sooner, and is then found in the cache.
  if (subject.booted()) prepare_pc(boot_options_of(subject));
  nested::Job job = campaign_job(subject);
  std::optional<net::Backend> network;
  if (Fd frames = golden_network(subject, network))
    job.handover.emplace(kGoldenFrames, std::move(frames));
  return nested::relaunch(std::move(job));
}

int continue_in_nested_host(const campaign::Subject& subject) {
  return nested::relaunch(campaign_job(subject));
}

}  // namespace twinvm::launch
