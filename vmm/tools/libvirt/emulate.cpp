#include "tools/libvirt/emulate.h"

#include <fcntl.h>

#include <climits>
#include <cstdlib>

#include "tools/libvirt/capabilities.h"
#include "tools/libvirt/domain.h"
#include "tools/libvirt/properties.h"

namespace twinvm::libvirt {
namespace {

void write_pidfile(const std::string& path, pid_t pid) {
  if (path.empty()) return;
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(),
            bytes_of_text(fmt::format("{}\n", pid)), path);
}

/// Returns in a new process only. libvirt waits for the old one, and for the end of its output.
void daemonize(const std::string& pidfile) {
  if (const pid_t daemon = checked(::fork(), "fork"); daemon != 0) {
    write_pidfile(pidfile, daemon);
    std::_Exit(EXIT_SUCCESS);  // The sockets' paths now belong to the daemon.
  }
  ::setsid();
  const Fd nothing = open_file("/dev/null", O_RDWR);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(nothing.get(), fd);
}

int answer_probe(const Invocation& invocation) {
  bool over = false;
  control::Commands commands = capability_commands();
  commands["quit"].run = [&](const Json& /*arguments*/) {
    over = true;
    return control::done();
  };
  Listeners listeners;
  control::Switchboard monitors{commands};
  for (const Place& place : invocation.monitors) monitors.add(listeners.open(place));
  if (invocation.daemonize) {
    daemonize(invocation.pidfile);
  } else {
    write_pidfile(invocation.pidfile, ::getpid());
  }

  const nested::SignalReader signals{SIGTERM, SIGINT, SIGHUP};
  while (!over) {
    Poller poller;
    monitors.watch(poller);
    poller.watch(signals.fd().get(), POLLIN, [&](int) { over = true; });
    poller.wait_until();
    monitors.exchange();
  }
  return EXIT_SUCCESS;
}

/// libvirt points the cache into a folder that it deletes after each run. Unpacked kernels and the
/// nested host take too long to make for that, so they go beside it.
void keep_the_cache(const std::filesystem::path& private_folder) {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && private_folder / ".cache" == cache) {
    ::setenv("XDG_CACHE_HOME", private_folder.parent_path().c_str(), 1);
  }
}

/// The guest's memory cannot be told from the monitor's, so all of it is left out. `twinvm boot`
/// inherits this.
void keep_memory_out_of_core_dumps() {
  constexpr const char* kFilter = "/proc/self/coredump_filter";
  if (std::filesystem::exists(kFilter))
    write_all(open_file(kFilter, O_WRONLY).get(), bytes_of_text("0"), kFilter);
}

/// libvirt shows why a domain did not start only if it has got through to the monitor, or the
/// process is already reaped. So nothing may be refused until it has connected.
void await_libvirt(const std::vector<std::string>& arguments) {
  for (const std::string_view word : arguments) {
    if (!word.starts_with("socket,id=charmonitor,fd=")) continue;
    const int listener = descriptor_number(Properties{"-chardev", word, "backend"}.require("fd"));
    Poller poller;
    poller.watch(listener, POLLIN, [](int) {});
    poller.wait_until(Clock::now() + 5s);
  }
}

}  // namespace

int emulate(const std::vector<std::string>& arguments) {
  await_libvirt(arguments);
  const Invocation invocation = parse_invocation(arguments);
  std::signal(SIGPIPE, SIG_IGN);
  if (invocation.probe) return answer_probe(invocation);

  // What libvirt left open stays open, as its lock on the pidfile must, but is not passed on.
  checked(::close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC), "close_range");
  keep_the_cache(invocation.private_folder);
  if (!invocation.dumps_memory) keep_memory_out_of_core_dumps();
  return Domain{invocation}.serve();
}

}  // namespace twinvm::libvirt
