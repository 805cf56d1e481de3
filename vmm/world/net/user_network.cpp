#include "world/net/user_network.h"

#include <arpa/inet.h>
#include <libslirp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <deque>
#include <memory>

#include "base/clock.h"
#include "base/error.h"

namespace twinvm::net {
namespace {

constexpr std::size_t kLargestFrame = 68 * kKiB;

/// Frames for a guest that is not taking them are dropped beyond this, as on a real wire.
constexpr std::size_t kMostWaitingFrames = 1024;

/// On the network 10.0.2.0/24.
in_addr address(std::uint8_t host) { return {htonl(0x0a00'0200 | host)}; }

constexpr std::uint8_t kGateway = 2;
constexpr std::uint8_t kNameServer = 3;
constexpr std::uint8_t kGuest = 15;

struct EventPair {
  int slirp;
  short poll;
};
constexpr std::array<EventPair, 5> kEvents{{{SLIRP_POLL_IN, POLLIN},
                                            {SLIRP_POLL_OUT, POLLOUT},
                                            {SLIRP_POLL_PRI, POLLPRI},
                                            {SLIRP_POLL_ERR, POLLERR},
                                            {SLIRP_POLL_HUP, POLLHUP}}};

/// One instance of libslirp and its event loop.
class Stack {
 public:
  Stack(int frames, const UserNetwork::Settings& settings) : frames_(frames) {
    // Only IPv6, which is off, needs timers. Nobody else calls in, so nothing needs a notice.
    static constexpr SlirpCb kCallbacks{
        .send_packet = [](const void* frame, std::size_t size, void* stack) -> ssize_t {
          static_cast<Stack*>(stack)->queue({static_cast<const std::uint8_t*>(frame), size});
          return size;
        },
        .guest_error = [](const char*, void*) {},
        .clock_get_ns = [](void*) { return Duration{Clock::now().time_since_epoch()}.count(); },
        .register_poll_fd = [](int, void*) {},
        .unregister_poll_fd = [](int, void*) {},
        .notify = [](void*) {}};
    const SlirpConfig config{.version = 1,
                             .restricted = settings.restricted ? 1 : 0,
                             .in_enabled = true,
                             .vnetwork = address(0),
                             .vnetmask = {htonl(IN_CLASSC_NET)},
                             .vhost = address(kGateway),
                             .vdhcp_start = address(kGuest),
                             .vnameserver = address(kNameServer)};
    slirp_.reset(slirp_new(&config, &kCallbacks, this));
    if (!slirp_) fail("libslirp would not start");
    for (const Forward& forward : settings.forwards) listen(forward);
  }

  /// Runs until the guest's socket ends.
  void run() {
    do {
      send_to_guest();
      watched_ = {
          {frames_, static_cast<short>(POLLIN | POLLRDHUP | (waiting_.empty() ? 0 : POLLOUT))}};
      std::uint32_t timeout_ms = INT32_MAX;
      slirp_pollfds_fill(slirp_.get(), &timeout_ms, watch, this);
      const bool failed = ::poll(watched_.data(), watched_.size(), timeout_ms) < 0;
      slirp_pollfds_poll(slirp_.get(), failed ? 1 : 0, events_of, this);
    } while (receive_from_guest());
  }

 private:
  void listen(const Forward& forward) {
    if (slirp_add_hostfwd(slirp_.get(), 0, forward.address, forward.host_port, address(kGuest),
                          forward.guest_port) < 0) {
      const int error = errno;
      std::array<char, INET_ADDRSTRLEN> text{};
      fail("cannot forward {}:{}: {}",
           ::inet_ntop(AF_INET, &forward.address, text.data(), text.size()), forward.host_port,
           describe_errno(error));
    }
  }

  void queue(ByteView frame) {
    if (waiting_.size() < kMostWaitingFrames) waiting_.push_back(copy_of(frame));
  }

  void send_to_guest() {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const Bytes& frame = waiting_.front();
      if (::send(frames_, frame.data(), frame.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
          errno == EAGAIN) {
        return;
      }
    }
  }

  /// Returns false at the end. An empty message is not the end unless the socket is shut.
  bool receive_from_guest() {
    std::array<std::uint8_t, kLargestFrame> frame;
    const ssize_t size = ::recv(frames_, frame.data(), frame.size(), MSG_DONTWAIT);
    if (size > 0) slirp_input(slirp_.get(), frame.data(), size);
    return size > 0 || (watched_.front().revents & (POLLRDHUP | POLLHUP)) == 0;
  }

  static int watch(int fd, int slirp_events, void* stack) {
    std::vector<pollfd>& watched = static_cast<Stack*>(stack)->watched_;
    pollfd& entry = watched.emplace_back(pollfd{.fd = fd});
    for (const EventPair& event : kEvents) {
      if ((slirp_events & event.slirp) != 0) entry.events |= event.poll;
    }
    return watched.size() - 1;
  }

  static int events_of(int index, void* stack) {
    int slirp_events = 0;
    for (const EventPair& event : kEvents) {
      if ((static_cast<Stack*>(stack)->watched_[index].revents & event.poll) != 0) {
        slirp_events |= event.slirp;
      }
    }
    return slirp_events;
  }

  int frames_;
  std::deque<Bytes> waiting_;
  std::vector<pollfd> watched_;
  std::unique_ptr<Slirp, decltype(&slirp_cleanup)> slirp_{nullptr, slirp_cleanup};
};

}  // namespace

UserNetwork::UserNetwork(Fd frames, const Settings& settings) : frames_(std::move(frames)) {
  thread_ = std::thread{[stack = std::make_unique<Stack>(frames_.get(), settings)] {
    // Signals are the guest's, and libslirp's own writes may raise SIGPIPE.
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    stack->run();
  }};
}

UserNetwork::~UserNetwork() {
  ::shutdown(frames_.get(), SHUT_RD);
  thread_.join();
}

}  // namespace twinvm::net
