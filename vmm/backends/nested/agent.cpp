// The process inside, which stands in for the user towards the command.

#include <fcntl.h>
#include <linux/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <climits>

#include "backends/kvm/vm.h"
#include "backends/nested/files/mount.h"
#include "backends/nested/heritage.h"
#include "backends/nested/host.h"
#include "backends/nested/link.h"
#include "backends/nested/signals.h"
#include "base/child.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace twinvm::nested {
namespace {

using Kind = Descriptor::Kind;

// As images/nested-init opens them.
constexpr int kLinkFd = 3;
constexpr int kFilePortFd = 4;

/// Makes a machine that was resumed from a saved state part of the present.
void catch_up(const Start& start) {
  const timespec now = to_timespec(start.time);
  checked(::clock_settime(CLOCK_REALTIME, &now), "clock_settime");
  checked(::sethostname(start.hostname.data(), start.hostname.size()), "sethostname");

  struct {
    int bits;
    int size;
    decltype(start.entropy) bytes;
  } const entropy{sizeof start.entropy * CHAR_BIT, sizeof start.entropy, start.entropy};
  const Fd random = open_file("/dev/urandom", O_WRONLY);
  checked(::ioctl(random.get(), RNDADDENTROPY, &entropy), "RNDADDENTROPY");
  checked(::ioctl(random.get(), RNDRESEEDCRNG), "RNDRESEEDCRNG");
}

Fd nonblocking(Fd fd) {
  checked(::fcntl(fd.get(), F_SETFL, O_NONBLOCK), "fcntl");
  return fd;
}

struct ListenerAddress {
  explicit ListenerAddress(ChannelId id) {
    fmt::format_to(&address.sun_path[1], "twinvm-{}", id);  // An abstract name starts with a 0.
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
};

Fd stream_socket() {
  return Fd{checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")};
}

/// Linux patches KVM's code for the first virtual processor, and its scheduler when the last
/// machine goes. If another processor runs that code meanwhile, QEMU 7.2 can keep a stale
/// translation of it, and the whole host spins on a breakpoint that is gone. This machine comes
/// before any guest, and outlasts the one that images/nested-init made.
struct IdleMachine {
  kvm::System system;
  kvm::Vm vm{system, 0, 1};
};

class Agent {
 public:
  [[noreturn]] void run() {
    link_.send(Ready{});
    for (;;) {
      Poller poller;
      link_.prune(kFirstConnection);
      const Instant next_look = link_.report_reading();
      link_.watch(poller);
      poller.watch(children_.fd().get(), POLLIN, [this](int) { check_on_command(); });
      try {
        poller.wait_until(next_look);
      } catch (const LostCopy& lost) {
        link_.send(Ended{.status = lost.exit_status(), .complaint = lost.what()});
        link_.flush();
        for (;;) ::pause();  // The other side ends this host.
      }
    }
  }

 private:
  void receive(const Message& message) {
    std::visit(
        Overloaded{[&](const Start& job) { start(job); },
                   [&](const Signal& signal) { deliver(signal); },
                   [&](const Resize& to) { ::ioctl(terminal_.get(), TIOCSWINSZ, &to.window); },
                   [&](const Connect& client) { connect(client); },
                   [&](const Enclose& sent) { enclose(sent); }, [](const auto&) {}},
        message);
  }

  void start(const Start& job) {
    Launch launch{
        .arguments = job.arguments,
        .environment = job.heritage.environment,
        .directory = job.heritage.directory,
        .descriptors = {{0, Launch::kClosed}, {1, Launch::kClosed}, {2, Launch::kClosed}}};
    catch_up(job);
    checked(::setsid(), "setsid");
    if (job.lone_guest) open_file(kLoneGuestMark, O_WRONLY | O_CREAT);
    try {
      std::vector<Fd> theirs;
      int terminal = -1;
      for (const Descriptor& descriptor : job.descriptors) {
        const int fd = theirs.emplace_back(attach(descriptor.channel(), descriptor)).get();
        for (const int number : descriptor.numbers) launch.descriptors[number] = fd;
        if (descriptor.kind == Kind::kFile) files_[descriptor.numbers.front()] = duplicate(fd);
        if (descriptor.kind == Kind::kTerminal) {
          terminal = descriptor.numbers.front();
          take_control(fd, job);
        }
        // Opening /dev/stdout, say, checks the owner of the pipe.
        if (descriptor.kind != Kind::kFile) checked(::fchown(fd, job.heritage.user, -1), "chown");
        if (!descriptor.name.empty()) note_handover(descriptor);
      }
      launch.prepare = [&] { return lead_job(terminal) && adopt(job.heritage); };
      command_.emplace(launch);
    } catch (const Error& error) {
      link_.send(Ended{.status = error.exit_status(), .complaint = error.what()});
    }
  }

  /// Puts the command in a group of its own, in the foreground, as a shell would.
  static bool lead_job(int terminal) {
    std::signal(SIGTTOU, SIG_IGN);
    const bool done =
        ::setpgid(0, 0) == 0 && (terminal < 0 || ::tcsetpgrp(terminal, ::getpid()) == 0);
    std::signal(SIGTTOU, SIG_DFL);
    return done;
  }

  static void note_handover(const Descriptor& descriptor) {
    const Fd note =
        open_file(std::filesystem::path{kHandoverFolder} / descriptor.name, O_WRONLY | O_CREAT);
    write_all(note.get(), bytes_of_text(std::to_string(descriptor.numbers.front())), "handover");
  }

  /// Opens our end of a descriptor's channel, and returns the command's end.
  Fd attach(ChannelId id, const Descriptor& descriptor) {
    switch (descriptor.kind) {
      case Kind::kInput: {
        Pipe pipe;
        link_.open(id, {.sink = nonblocking(std::move(pipe.writer)), .on_loan = true});
        return std::move(pipe.reader);
      }
      case Kind::kOutput: {
        Pipe pipe;
        link_.open(id, {.source = std::move(pipe.reader)});
        return std::move(pipe.writer);
      }
      case Kind::kStream:
      case Kind::kDatagrams: {
        const bool datagrams = descriptor.kind == Kind::kDatagrams;
        auto [ours, theirs] = socket_pair(datagrams ? SOCK_SEQPACKET : SOCK_STREAM);
        link_.open(id, Endpoint::both_ways(std::move(ours), datagrams));
        return std::move(theirs);
      }
      case Kind::kTerminal: return open_terminal(id);
      case Kind::kListener: return listen(id);
      case Kind::kFile: break;
    }
    Fd file = open_file(descriptor.path, descriptor.flags);
    ::lseek(file.get(), descriptor.offset, SEEK_SET);
    return file;
  }

  Fd open_terminal(ChannelId id) {
    terminal_ = open_file("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
    checked(::unlockpt(terminal_.get()), "unlockpt");
    link_.open(id, Endpoint::both_ways(duplicate(terminal_.get())));
    return Fd{checked(::ioctl(terminal_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "pty")};
  }

  static void take_control(int terminal, const Start& job) {
    checked(::tcsetattr(terminal, TCSANOW, &job.terminal), "tcsetattr");
    checked(::ioctl(terminal, TIOCSWINSZ, &job.window), "TIOCSWINSZ");
    checked(::ioctl(terminal, TIOCSCTTY, 0), "TIOCSCTTY");
  }

  static Fd listen(ChannelId id) {
    Fd listener = stream_socket();
    checked(::bind(listener.get(), ListenerAddress{id}.get(), sizeof(sockaddr_un)), "bind");
    checked(::listen(listener.get(), SOMAXCONN), "listen");
    return listener;
  }

  void connect(const Connect& client) {
    // If it cannot connect, the socket reads and writes as one whose peer has gone.
    Fd socket = nonblocking(stream_socket());
    [[maybe_unused]] const int result =
        ::connect(socket.get(), ListenerAddress{client.listener}.get(), sizeof(sockaddr_un));
    link_.open(client.connection, Endpoint::both_ways(std::move(socket)));
  }

  void enclose(const Enclose& sent) {
    try {
      Fd theirs = attach(sent.channel, sent.descriptor);
      const auto carrier = link_.channels().find(sent.carrier);
      if (carrier != link_.channels().end()) carrier->second.enclose(std::move(theirs));
    } catch (const Error&) {
      // A file that has gone meanwhile. The data then arrives with no descriptor.
    }
  }

  void deliver(const Signal& signal) {
    if (command_) ::kill(signal.whole_group ? -command_->pid() : command_->pid(), signal.number);
  }

  void check_on_command() {
    children_.next();
    if (!command_) return;
    siginfo_t stop{};
    ::waitid(P_PID, command_->pid(), &stop, WSTOPPED | WNOHANG);
    if (stop.si_pid != 0) link_.send(Stopped{});

    const std::optional<int> status = command_->wait_until(Clock::now());
    if (!status) return;
    command_.reset();
    // Whatever it left running would keep its pipes open. This reaches the nested host only.
    ::kill(-1, SIGKILL);
    ::sync();
    link_.report_reading(true);
    Ended ended{.status = shell_status(*status)};
    for (const auto& [number, file] : files_)
      ended.offsets[number] = ::lseek(file.get(), 0, SEEK_CUR);
    link_.send(ended);
  }

  SignalReader children_{SIGCHLD};
  Link link_{Fd{kLinkFd}, std::bind_front(&Agent::receive, this)};
  Fd terminal_;
  std::map<int, Fd> files_;
  std::optional<Child> command_;
};

}  // namespace

void agent() {
  // The agent sets the clock and kills every other process, so it must run nowhere else.
  if (!inside() || ::getppid() != 1) fail("nested-agent is for the nested host's own use");
  for (const int port : {kLinkFd, kFilePortFd}) checked(::fcntl(port, F_SETFD, FD_CLOEXEC), "port");
  std::signal(SIGPIPE, SIG_IGN);
  const IdleMachine idle;
  Agent agent;  // It blocks SIGCHLD, which the relaying threads must inherit.
  files::enter_served_root(Fd{kFilePortFd});
  agent.run();
}

}  // namespace twinvm::nested
