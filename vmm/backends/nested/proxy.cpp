// The process outside, which stands in for the command towards the user.

#include <fcntl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <algorithm>

#include "backends/nested/descriptors.h"
#include "backends/nested/emulator.h"
#include "backends/nested/files/server.h"
#include "backends/nested/heritage.h"
#include "backends/nested/host.h"
#include "backends/nested/link.h"
#include "backends/nested/signals.h"
#include "backends/nested/terminal.h"
#include "base/error.h"

namespace twinvm::nested {
namespace {

using Kind = Descriptor::Kind;

constexpr std::size_t kMostConnections = 128;

/// How long a connected client gets to take its last bytes once the command has ended.
constexpr Duration kFarewell = 1s;

/// No signal tells a running process that it has come to the foreground.
constexpr Duration kForegroundCheck = 200ms;

Start describe(const Job& job) {
  Start start{.arguments = job.arguments,
              .heritage = current_heritage(),
              .descriptors = describe_inherited(job.arguments),
              .lone_guest = job.lone_guest};
  for (const auto& [name, fd] : job.handover) {
    start.descriptors.push_back(describe_handover(name, fd));
  }
  utsname system{};
  ::uname(&system);
  start.hostname = system.nodename;
  checked(::getrandom(start.entropy.data(), start.entropy.size(), 0), "getrandom");
  return start;
}

/// Leaves the channel the only holder of a pipe, so that its other end sees the command close it.
Fd take_over(const std::vector<int>& numbers) {
  Fd taken = duplicate(numbers.front());
  const Fd nothing = open_file("/dev/null", O_RDWR);
  for (const int number : numbers) {
    if (number != STDERR_FILENO) ::dup2(nothing.get(), number);
  }
  return taken;
}

Fd name_the_agent(Fd link) {
  const std::string path = std::filesystem::read_symlink("/proc/self/exe").native() + '\0';
  write_all(link.get(), bytes_of_text(path), "the nested host");
  return link;
}

class Proxy {
 public:
  Proxy(const Job& job, Emulator& emulator, Start start)
      : job_(job),
        emulator_(emulator),
        start_(std::move(start)),
        link_(name_the_agent(emulator.take_link()), std::bind_front(&Proxy::receive, this)) {}

  int run() {
    while (!finished()) {
      if (link_.broken()) emulator_.fail_with_console();
      turn();
    }
    terminal_.reset();
    return conclude();
  }

 private:
  void begin() {
    for (const Descriptor& descriptor : start_.descriptors) attach(descriptor);
    start_.time = std::chrono::system_clock::now().time_since_epoch();
    link_.send(start_);
    running_ = true;
  }

  void attach(const Descriptor& descriptor) {
    const ChannelId id = descriptor.channel();
    switch (descriptor.kind) {
      case Kind::kInput:
        link_.open(id, {.source = take_over(descriptor.numbers), .on_loan = true});
        break;
      case Kind::kOutput: link_.open(id, {.sink = take_over(descriptor.numbers)}); break;
      case Kind::kStream: carry_stream(id, duplicate(descriptor.numbers.front())); break;
      case Kind::kDatagrams:
        link_.open(id, Endpoint::both_ways(duplicate(descriptor.numbers.front()), true));
        break;
      case Kind::kTerminal:
        terminal_.emplace(descriptor);
        start_.terminal = terminal_->settings_inside();
        start_.window = terminal_->window();
        link_.open(id, terminal_->endpoint());
        break;
      case Kind::kListener:
      case Kind::kFile: break;
    }
  }

  void carry_stream(ChannelId id, Fd socket) {
    Endpoint endpoint = Endpoint::both_ways(std::move(socket));
    endpoint.on_descriptor = [this, id](Fd fd) { carry_enclosed(id, std::move(fd)); };
    link_.open(id, std::move(endpoint));
  }

  void carry_enclosed(ChannelId carrier, Fd fd) {
    const Enclose enclose{carrier, next_connection_++, describe_enclosed(fd)};
    link_.send(enclose);
    switch (enclose.descriptor.kind) {
      case Kind::kInput: link_.open(enclose.channel, {.source = std::move(fd)}); break;
      case Kind::kOutput: link_.open(enclose.channel, {.sink = std::move(fd)}); break;
      case Kind::kStream: carry_stream(enclose.channel, std::move(fd)); break;
      default: break;
    }
  }

  void turn() {
    Instant deadline = Clock::now() < farewell_ends_ ? farewell_ends_ : kNever;
    if (terminal_) {
      const bool background = !terminal_->foreground();
      terminal_->claim();
      link_.channels().at(terminal_->channel()).hold(background || !running_);
      if (background) deadline = Clock::now() + kForegroundCheck;
    }

    Poller poller;
    const bool room = link_.prune(kFirstConnection) < kMostConnections;
    for (const Descriptor& descriptor : start_.descriptors) {
      if (descriptor.kind != Kind::kListener || !room || !running_) continue;
      poller.watch(descriptor.numbers.front(), POLLIN, [&](int) { accept(descriptor); });
    }
    link_.watch(poller);
    poller.watch(signals_.fd().get(), POLLIN, [this](int) {
      while (const auto signal = signals_.next()) forward(*signal);
    });
    poller.wait_until(deadline);
  }

  void accept(const Descriptor& listener) {
    Fd client{::accept4(listener.numbers.front(), nullptr, nullptr, SOCK_CLOEXEC)};
    const auto admits = job_.admits.find(listener.name);
    if (!client || (admits != job_.admits.end() && !admits->second(client))) return;
    link_.send(Connect{listener.channel(), next_connection_});
    carry_stream(next_connection_++, std::move(client));
  }

  void forward(const signalfd_siginfo& signal) {
    const int number = static_cast<int>(signal.ssi_signo);
    if (number == SIGWINCH && terminal_) {
      link_.send(Resize{terminal_->window()});
    } else if (running_) {
      // A terminal signals a whole group.
      link_.send(Signal{number, signal.ssi_code == SI_KERNEL || number == SIGCONT});
    } else if (number == SIGTSTP) {
      suspend();
    } else if (number != SIGWINCH && number != SIGCONT &&
               std::ranges::count(start_.heritage.ignored_signals, number) == 0) {
      interruption_ = number;  // The user will not wait for the start, or for a slow reader.
    }
  }

  void receive(const Message& message) {
    if (std::holds_alternative<Ready>(message)) {
      begin();
    } else if (const auto* ended = std::get_if<Ended>(&message)) {
      running_ = false;
      ended_ = *ended;
      farewell_ends_ = Clock::now() + kFarewell;
    } else if (std::holds_alternative<Stopped>(message)) {
      suspend();
    }
  }

  void suspend() {
    if (terminal_) terminal_->release();
    ::raise(SIGSTOP);  // The SIGCONT that ends this is forwarded like any signal.
  }

  bool finished() {
    if (interruption_ != 0) return true;
    if (!ended_) return false;
    if (!ended_->complaint.empty()) return true;
    const auto delivered = [&](const Descriptor& descriptor) {
      return (descriptor.kind != Kind::kOutput && descriptor.kind != Kind::kTerminal) ||
             link_.channels().at(descriptor.channel()).delivered();
    };
    return std::ranges::all_of(start_.descriptors, delivered) &&
           (Clock::now() >= farewell_ends_ ||
            std::ranges::all_of(link_.channels(),
                                [](const auto& entry) { return entry.second.delivered(); }));
  }

  int conclude() {
    if (interruption_ != 0) return status::kSignalBase + interruption_;
    if (!ended_->complaint.empty()) throw Error(ended_->complaint, ended_->status);
    for (const auto& [fd, offset] : ended_->offsets) ::lseek(fd, offset, SEEK_SET);

    // The command took its writes for done, so output that was lost must not pass for success.
    int result = ended_->status;
    for (const Descriptor& descriptor : start_.descriptors) {
      if (descriptor.kind != Kind::kOutput) continue;
      const int error = link_.channels().at(descriptor.channel()).loss();
      if (error != 0 && error != EPIPE) {
        fail("cannot write to descriptor {}: {}", descriptor.channel(), describe_errno(error));
      }
      if (error == EPIPE && result == 0) result = status::kSignalBase + SIGPIPE;
    }
    return result;
  }

  const Job& job_;
  Emulator& emulator_;
  Start start_;
  SignalReader signals_{SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2,
                        SIGALRM, SIGTERM, SIGCONT, SIGTSTP, SIGWINCH};
  // Its thread inherits the blocked signals.
  files::Server files_{emulator_.take_file_port(), job_.lone_guest};
  std::optional<Terminal> terminal_;
  Link link_;
  ChannelId next_connection_ = kFirstConnection;
  bool running_ = false;
  std::optional<Ended> ended_;
  Instant farewell_ends_;
  int interruption_ = 0;
};

}  // namespace

int run(const Job& job) {
  Start start = describe(job);

  std::signal(SIGPIPE, SIG_IGN);
  Emulator emulator{job.memory};
  return Proxy{job, emulator, std::move(start)}.run();
}

}  // namespace twinvm::nested
