#include "world/sockets/host_sockets.h"

#include <sys/epoll.h>
#include <sys/un.h>

#include <algorithm>

#include "base/finally.h"
#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/sockets/envelope.h"
#include "world/sockets/interfaces.h"
#include "world/sockets/options.h"

namespace twinvm::world {

namespace {

constexpr int kOn = 1;

Bytes name_from(int fd, int (*ask)(int, sockaddr*, socklen_t*)) {
  Bytes name(sizeof(sockaddr_storage));
  auto size = static_cast<socklen_t>(name.size());
  name.resize(ask(fd, reinterpret_cast<sockaddr*>(name.data()), &size) == 0 ? size : 0);
  return name;
}

Ends ends_of(int fd) {
  Ends ends{name_from(fd, ::getsockname), name_from(fd, ::getpeername)};
  socklen_t size = sizeof ends.credentials;
  ::getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &ends.credentials, &size);
  return ends;
}

Reply get_option(int fd, const Request& request) {
  const SocketOption* known =
      find_socket_option(static_cast<int>(request.args[0]), static_cast<int>(request.args[1]));
  if (known == nullptr) return {-ENOPROTOOPT};
  return fill(known->size, [&](char* to, auto room) -> std::int64_t {
    auto size = static_cast<socklen_t>(room);
    return ::getsockopt(fd, known->level, known->name, to, &size) < 0 ? -1 : std::int64_t{size};
  });
}

Reply answer_as_reset(Op op) {
  if (op == Op::accept) return {-EAGAIN};
  return {op == Op::close_socket || op == Op::set_option ? 0 : -ECONNRESET};
}

}  // namespace

Reply HostSockets::perform(const Request& request) {
  const auto& args = request.args;
  switch (request.op) {
    case Op::ask_routes: return ask_routes(request.data);
    case Op::ask_interface: return ask_interface(request);
    case Op::socket_news: return take_news();
    case Op::make_socket:
      return {make(handles_.next_handle(), {static_cast<int>(args[0]), static_cast<int>(args[1]),
                                            static_cast<int>(args[2])})};
    default: break;
  }
  const auto found = sockets_.find(request.handle);
  return found == sockets_.end() ? answer_as_reset(request.op) : perform_on(found->second, request);
}

Reply HostSockets::perform_on(Socket& socket, const Request& request) {
  const auto number = static_cast<int>(request.args[0]);
  if ((request.op == Op::accept || request.op == Op::receive) && !socket.put_back.empty()) {
    const auto& [result, kept] = socket.put_back.front();
    Reply reply = reply_with(kept.bytes());
    kept.require_unchanged();
    reply.result = result;
    socket.put_back.pop_front();
    return reply;
  }
  switch (request.op) {
    case Op::bind: return bind(socket, request);
    case Op::connect: return connect(socket, request);
    case Op::accept: return accept(socket);
    case Op::receive: return receive(socket);
    case Op::send: return send(socket, request);
    case Op::get_option: return get_option(socket.fd.get(), request);
    case Op::set_option:
      return {set_option(socket, {number, static_cast<int>(request.args[1]), request.data})};
    case Op::shut_socket: return {result_of(::shutdown(socket.fd.get(), number))};
    case Op::listen:
      if (::listen(socket.fd.get(), number) < 0) return {-errno};
      // Connections inherit this, and then those that linger do not keep a resumed guest off its
      // port.
      ::setsockopt(socket.fd.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
      socket.setup.backlog = number;
      watch(request.handle, socket);
      return {};
    case Op::close_socket:
      for (const auto& [result, kept] : socket.put_back) {
        if (socket.setup.backlog) sockets_.erase(Handle{result});
      }
      sockets_.erase(request.handle);
      return {};
    default: return {-ENOSYS};
  }
}

std::function<void()> HostSockets::undoing(const Request& request, const Reply& reply) {
  if (request.op == Op::make_socket)
    return [this, made = Handle{reply.result}] { sockets_.erase(made); };
  if (request.op == Op::socket_news) {
    return [this, told = load_all<PollEntry>(reply.data)] {
      news_.insert(news_.begin(), told.begin(), told.end());
    };
  }
  if ((request.op != Op::accept && request.op != Op::receive) || reply.result == -EAGAIN ||
      !sockets_.contains(request.handle)) {
    return {};
  }
  return [this, from = request.handle, result = reply.result,
          kept = Kept{custody_, "input", reply.data, reply.sum}] {
    sockets_.at(from).put_back.emplace_front(result, kept);
  };
}

std::int64_t HostSockets::make(Handle handle, const SavedSocket& setup) {
  if (!allowed_) return -ENETDOWN;
  if (setup.domain != AF_UNIX && setup.domain != AF_INET && setup.domain != AF_INET6)
    return -EAFNOSUPPORT;
  if (!poller_) {
    raise_descriptor_limit();
    poller_ = Fd{checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  }
  Fd fd{::socket(setup.domain, setup.type | SOCK_CLOEXEC | SOCK_NONBLOCK, setup.protocol)};
  if (!fd) return -errno;
  sockets_[handle] = {std::move(fd), {setup.domain, setup.type, setup.protocol}};
  return static_cast<std::int64_t>(handle);
}

/// One that is not in use yet would seem to have hung up.
void HostSockets::watch(Handle handle, Socket& socket) {
  epoll_event event{EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                    {.u64 = static_cast<std::uint64_t>(handle)}};
  checked(::epoll_ctl(poller_.get(),
                      std::exchange(socket.watched, true) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
                      socket.fd.get(), &event),
          "cannot watch a socket");
}

Reply HostSockets::take_news() {
  constexpr int kMost = 64;  // Each may bring much into the log.
  std::array<epoll_event, kMost> events{};
  std::vector<PollEntry> news = std::exchange(news_, {});
  const int count = poller_ ? ::epoll_wait(poller_.get(), events.data(), kMost, 0) : 0;
  for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
    news.push_back({Handle{static_cast<std::int64_t>(event.data.u64)}, event.events});
  }
  return {0, copy_all(news)};
}

auto HostSockets::address_in(const Request& request) const -> Address {
  Address address{copy_of(bytes_of_text(request.name))};
  if (request.path.empty()) return address;
  address.route = handles_.route(request.new_handle, request.path,
                                 request.op == Op::bind ? Last::entry : Last::follow);
  const Route& route = address.route;
  if (route.failure || (request.op != Op::bind && !route.target.file)) {
    address.error = static_cast<int>(-route.no_target().result);
  } else if (!request.path.starts_with('/')) {
    // The guest's working directory is not this process's.
    const std::string path =
        request.op == Op::bind
            ? path_to_descriptor(route.directory->descriptor()) + '/' + route.name
            : path_to_descriptor(route.target.file->descriptor());
    address.bytes.resize(offsetof(sockaddr_un, sun_path));
    address.bytes.insert(address.bytes.end(), path.begin(), path.end());
    if (address.bytes.size() > sizeof(sockaddr_un)) address.error = ENAMETOOLONG;
  }
  return address;
}

Reply HostSockets::bind(Socket& socket, const Request& request) {
  const Address address = address_in(request);
  if (address.error != 0) return {-address.error};
  const FilePtr& directory = address.route.directory;
  if (directory && handles_.journal() != nullptr)
    handles_.journal()->before_creation(*directory, address.route.name);
  {
    const ScopedUmask scoped{static_cast<mode_t>(request.args[0] & ACCESSPERMS)};
    if (::bind(socket.fd.get(), address.get(), address.bytes.size()) < 0) return {-errno};
  }
  socket.setup.name = name_from(socket.fd.get(), ::getsockname);
  if (const FilePtr node = directory ? directory->lookup(address.route.name).file : nullptr) {
    socket.setup.path = path_of_descriptor(node->descriptor());
    socket.setup.identity = node->identity();
  }
  if (socket.setup.type == SOCK_DGRAM) watch(request.handle, socket);
  return reply_with(socket.setup.name);
}

Reply HostSockets::connect(Socket& socket, const Request& request) {
  const Address address = address_in(request);
  if (address.error != 0) return {-address.error};
  const std::int64_t result =
      result_of(::connect(socket.fd.get(), address.get(), address.bytes.size()));
  if (result != 0 && result != -EINPROGRESS) return {result};
  watch(request.handle, socket);
  const Ends ends = ends_of(socket.fd.get());
  socket.connected = socket.setup.type != SOCK_DGRAM;
  socket.setup.peer = ends.peer;
  return {result, ends.pack()};
}

Reply HostSockets::accept(Socket& listener) {
  Ends ends{.peer = Bytes(sizeof(sockaddr_storage))};
  auto size = static_cast<socklen_t>(ends.peer.size());
  Fd fd{::accept4(listener.fd.get(), reinterpret_cast<sockaddr*>(ends.peer.data()), &size,
                  SOCK_CLOEXEC | SOCK_NONBLOCK)};
  if (!fd) return {-errno};
  // One that has been reset already no longer tells who its peer was.
  ends.peer.resize(size);
  const Ends told = ends_of(fd.get());
  const Handle handle = handles_.next_handle();
  watch(handle,
        sockets_[handle] = {std::move(fd), {listener.setup.domain, listener.setup.type}, true});
  return {static_cast<std::int64_t>(handle), Ends{told.name, ends.peer, told.credentials}.pack()};
}

std::int64_t HostSockets::set_option(Socket& socket, const SavedSocket::Option& option) {
  if (find_socket_option(option.level, option.name) == nullptr) return -ENOPROTOOPT;
  if (::setsockopt(socket.fd.get(), option.level, option.name, option.value.data(),
                   option.value.size()) < 0)
    return -errno;
  if (socket.connected) return 0;
  std::erase(socket.setup.options, option);
  socket.setup.options.push_back(option);
  return 0;
}

bool HostSockets::has_connections() const {
  return std::ranges::any_of(sockets_, [](const auto& entry) { return entry.second.connected; });
}

}  // namespace twinvm::world
