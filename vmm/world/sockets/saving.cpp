// HostSockets for a guest that is saved and resumed.

#include <netdb.h>
#include <poll.h>
#include <sys/un.h>

#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/sockets/host_sockets.h"

namespace twinvm::world {
namespace {

std::string describe_address(const SavedSocket& saved) {
  if (saved.domain == AF_UNIX) return saved.path.empty() ? "an abstract local socket" : saved.path;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(reinterpret_cast<const sockaddr*>(saved.name.data()), saved.name.size(),
                host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return fmt::format("port {} of {}", port.data(), host.data());
}

/// Removes the file that the guest's socket has left, unless somebody is using it again.
void clear_the_way(const SavedSocket& saved) {
  const Fd file{::open(saved.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status {};
  if (::fstat(file.get(), &status) < 0 || !S_ISSOCK(status.st_mode)) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  path_to_descriptor(file.get()).copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd probe{::socket(AF_UNIX, saved.type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (::connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0 &&
      errno == ECONNREFUSED) {
    ::unlink(saved.path.c_str());
  }
}

}  // namespace

std::map<Handle, SavedSocket> HostSockets::save() const {
  std::map<Handle, SavedSocket> all;
  for (const auto& [handle, socket] : sockets_) {
    if (std::optional<SavedSocket> saved = save(handle)) all.emplace(handle, std::move(*saved));
  }
  return all;
}

std::optional<SavedSocket> HostSockets::save(Handle handle) const {
  const auto found = sockets_.find(handle);
  if (found == sockets_.end() || found->second.connected) return std::nullopt;
  SavedSocket saved = found->second.setup;
  if (saved.path.empty()) return saved;
  struct stat status {};
  if (::lstat(saved.path.c_str(), &status) < 0 || identity_of(status) != saved.identity) {
    // Nobody can reach it by that name any more.
    return SavedSocket{saved.domain, saved.type, saved.protocol};
  }
  saved.mode = status.st_mode & ALLPERMS;
  saved.identity = handles_.aliases().known_as(saved.identity);
  return saved;
}

void HostSockets::resume(const std::map<Handle, SavedSocket>& saved) {
  sockets_.clear();
  news_ = {{Handle::none, POLLIN | POLLOUT}};
  for (const auto& [handle, setup] : saved) {
    const std::int64_t made = make(handle, setup);
    if (made == -ENETDOWN) return;
    if (made < 0)
      fail("cannot make the guest's socket again: {}", describe_errno(static_cast<int>(-made)));
    Socket& socket = sockets_.at(handle);
    // The connections that it had may still hold the port.
    if (setup.backlog) set_option(socket, {SOL_SOCKET, SO_REUSEADDR, copy_of(bytes_of(1))});
    for (const SavedSocket::Option& option : setup.options) set_option(socket, option);
    if (!setup.name.empty()) bind_again(handle, setup);
    if (!setup.peer.empty())
      perform({.op = Op::connect, .handle = handle, .name = std::string{text_of(setup.peer)}});
  }
}

void HostSockets::bind_again(Handle handle, const SavedSocket& saved) {
  Request request{.op = Op::bind,
                  .handle = handle,
                  .args = {~saved.mode},
                  .name = std::string{text_of(saved.name)}};
  Reply directory{-1};
  if (!saved.path.empty()) {
    clear_the_way(saved);
    // From its directory, as the whole path may be too long for an address.
    const std::filesystem::path path{saved.path};
    const Request open{.op = Op::open, .args = {O_PATH}, .path = path.parent_path()};
    directory = handles_.open(handles_.route(open), open);
    request.new_handle = Handle{directory.result};
    request.path = path.filename();
  }
  std::int64_t result = perform(request).result;
  if (directory.result >= 0) handles_.close(Handle{directory.result}, true);
  if (result >= 0 && saved.backlog)
    result = perform({.op = Op::listen, .handle = handle, .args = {*saved.backlog}}).result;
  if (result < 0)
    fail("the guest needs {}: {}", describe_address(saved),
         describe_errno(static_cast<int>(-result)));
  if (!saved.path.empty())
    handles_.aliases().add(sockets_.at(handle).setup.identity, saved.identity);
}

}  // namespace twinvm::world
