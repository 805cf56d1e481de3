#include "tools/launch/boot.h"

#include <fcntl.h>

#include "backends/nested/host.h"
#include "base/error.h"
#include "tools/launch/pc_parts.h"
#include "tools/launch/raw_terminal.h"
#include "world/net/backend.h"

namespace twinvm::launch {
namespace {

/// The name under which the network reaches the nested host.
constexpr const char* kFrames = "frames";
}  // namespace

Fd open_network(const RunOptions& options, std::optional<net::Backend>& owner) {
  if (options.network.empty() && options.forwards.empty()) return {};
  if (Fd frames = nested::handed_over(kFrames)) return frames;
  return owner.emplace(options.network.empty() ? "user" : options.network, options.forwards)
      .take_frames();
}

nested::Job job_with_network(Fd frames) {
  nested::Job job;
  if (frames) job.handover.emplace(kFrames, std::move(frames));
  return job;
}

void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "/dev/null");
  }
}

GuestMaker prepare_pc(const BootOptions& options, Fd frames) {
  const auto held =
      std::make_shared<std::pair<PcParts, Fd>>(gather_parts(options), std::move(frames));
  return [held](HostWorld& host) {
    return assemble(std::move(held->first), std::move(held->second), host);
  };
}

int boot(BootOptions options) {
  fill_standard_descriptors();
  std::optional<net::Backend> network;
  PcParts parts;
  Fd frames;
  try {
    // Also before going to the nested host, which then finds the kernel prepared in the cache.
    parts = gather_parts(options);
    frames = open_network(options.run, network);
  } catch (const std::exception&) {
    // This ends as any other failed run does, with a message and a report.
    return run_guest(options.run, [](HostWorld& /*host*/) -> std::unique_ptr<Guest> { throw; });
  }

  if (options.run.choose_host(true)) {
    parts = {};  // The disks are locked again from inside.
    return run_nested(options.run, job_with_network(std::move(frames)));
  }
  const RawTerminal terminal;
  return run_guest(options.run, [&](HostWorld& host) {
    return assemble(std::move(parts), std::move(frames), host);
  });
}

}  // namespace twinvm::launch
