#include "tools/launch/debugging.h"

#include <csignal>

#include "base/child.h"
#include "base/private_file.h"
#include "tools/control/socket.h"
#include "tools/gdb/doorkeeper.h"
#include "tools/gdb/live.h"
#include "tools/gdb/port.h"
#include "tools/gdb/replayed.h"
#include "tools/gdb/session.h"
#include "tools/launch/run.h"

namespace twinvm::launch {

/// Where gdb connects. In the nested host the socket was made outside.
class DebuggerSocket {
 public:
  static constexpr const char* kHandover = "gdb";

  explicit DebuggerSocket(const std::string& address)
      : port_(gdb::parse_port(address)),
        name_(port_ ? port_->name() : address),
        listener_(nested::handed_over(kHandover)) {
    if (!listener_) listener_ = port_ ? port_->listen() : path_.emplace(address).take();
  }

  Fd take() { return std::move(listener_); }

  /// Only one gdb gets in.
  gdb::Connection accept(std::function<void()> meanwhile) {
    say(fmt::format("waiting for gdb: target remote {}", name_));
    gdb::Connection connection{take(), std::move(meanwhile)};
    path_.reset();
    return connection;
  }

 private:
  std::optional<gdb::Port> port_;
  std::string name_;
  std::optional<control::ListeningSocket> path_;
  Fd listener_;
};

namespace {

std::optional<Outcome> serve_gdb(gdb::Connection& connection, gdb::Motion& motion) {
  if (gdb::Session{connection, motion}.serve() == gdb::Session::End::released) return std::nullopt;
  return Outcome{status::kSignalBase + SIGKILL, "the guest was killed by gdb"};
}

/// A stopped guest cannot take a signal, and whoever sent one of these wants it to end. Any other
/// is left for later.
void end_if_told_to(Host& host) {
  if (!host.has_events()) return;
  const Reply waiting = host.anticipate({.op = Op::take_events}).value();
  host.retract();
  for (const auto [kind, number] : load_all<OutsideEvent>(waiting.data)) {
    const bool terminating = number == SIGINT || number == SIGTERM || number == SIGHUP;
    if ((kind == OutsideEvent::Kind::signal || kind == OutsideEvent::Kind::terminal_signal) &&
        terminating)
      throw Outcome{status::kSignalBase + number};
  }
}

/// Returns whether there is anything to debug.
bool reach_process(gdb::Motion& motion, const std::string& name) {
  if (name.empty() || motion.run_to_process(name)) return true;
  say(fmt::format("there was nothing for gdb: no process was '{}'", name));
  return false;
}

std::optional<Outcome> debug_live(DebuggerSocket& socket, const std::string& process,
                                  Replica& replica, cpu::Alarm& alarm, Host& host) {
  const auto inferior =
      gdb::inspect(replica, [&](Handle file, std::uint64_t offset, std::size_t size) {
        return host
            .call({.op = Op::read_at,
                   .handle = file,
                   .args = {static_cast<std::int64_t>(size), static_cast<std::int64_t>(offset)}})
            .data;
      });
  NoDisturbance no_faults;
  gdb::Trapper trapper{replica, *inferior, alarm, no_faults};
  gdb::Live live{trapper, host};
  try {
    if (!reach_process(live, process)) return std::nullopt;
    gdb::Connection connection = socket.accept([&] { end_if_told_to(host); });
    return serve_gdb(connection, live);
  } catch (const Outcome& outcome) {
    return outcome;
  }
}

}  // namespace

void add_debugger(const RunOptions& options, Guest& guest, Host& host,
                  Machine::Settings& settings) {
  if (options.gdb.empty() && !options.gdb_process.empty()) fail("--gdb-process needs --gdb");
  if (options.gdb.empty()) return;
  if (guest.booted() && !options.gdb_process.empty())
    fail("--gdb-process cannot see a booted guest's processes");
  settings.prelude = [&host, process = options.gdb_process,
                      socket = std::make_shared<DebuggerSocket>(options.gdb)](Replica& replica,
                                                                              Worker& worker) {
    return debug_live(*socket, process, replica, worker.alarm(), host);
  };
}

std::optional<Outcome> debug_replay(const RunOptions& options, replay::Replay& replay,
                                    gdb::Trapper& trapper) {
  DebuggerSocket socket{options.gdb};
  gdb::Replayed replayed{trapper, replay};
  std::optional<Outcome> outcome;
  replay.explaining([&] {
    if (!reach_process(replayed, options.gdb_process)) return;
    gdb::Connection connection = socket.accept([] {});
    outcome = serve_gdb(connection, replayed);
    if (!outcome) replayed.let_go();
  });
  return outcome;
}

void debug_recording(const cpu::System& system, replay::Recording& recording,
                     const std::string& address, const std::string& process,
                     const std::optional<gdb::Landmark>& landmark) {
  const std::unique_ptr<Guest> guest = state::revive(recording.origin());
  Replica replica{system, *guest};
  cpu::Alarm alarm;
  NoDisturbance no_faults;
  const auto inferior =
      gdb::inspect(replica, std::bind_front(gdb::find_file_contents, std::ref(recording)));
  gdb::Trapper trapper{replica, *inferior, alarm, no_faults};
  const auto print = [](int stream, ByteView text) {
    write_all(stream, text, "cannot print the guest's output");
  };
  replay::Replay replay{recording, trapper, host_patience(), print};
  gdb::Replayed replayed{trapper, replay, landmark};

  const TemporaryFolder folder;
  DebuggerSocket socket{address.empty() ? folder / "socket" : address};
  std::optional<Child> own_gdb;
  if (address.empty()) {
    own_gdb.emplace(Launch{.arguments = {"gdb", "-q", "-iex", "set sysroot /", "-ex",
                                         "target remote " + folder / "socket"}});
    ::signal(SIGINT, SIG_IGN);  // Ctrl-C is for gdb.
  }
  replay.explaining([&] {
    if (!reach_process(replayed, process)) return;
    gdb::Connection connection = socket.accept([&] {
      if (own_gdb && own_gdb->wait_until(Clock::now())) fail("gdb has ended without connecting");
    });
    serve_gdb(connection, replayed);
  });
  if (own_gdb) own_gdb->wait();
}

std::shared_ptr<void> hand_over_debugger(const RunOptions& options, nested::Job& job) {
  if (options.gdb.empty()) return nullptr;
  auto socket = std::make_shared<DebuggerSocket>(options.gdb);
  job.handover.emplace(DebuggerSocket::kHandover, socket->take());
  job.admits[DebuggerSocket::kHandover] = gdb::Doorkeeper{};
  return socket;
}

}  // namespace twinvm::launch
