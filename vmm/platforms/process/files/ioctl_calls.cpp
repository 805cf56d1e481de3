#include <fmt/core.h>
#include <linux/major.h>
#include <sys/sysmacros.h>

#include "platforms/process/files/calls.h"
#include "platforms/process/sockets/calls.h"
#include "platforms/process/terminals/control.h"
#include "world/ioctls.h"

namespace twinvm::process {
namespace {

// From headers that cannot be included along with the C library's.
constexpr std::uint32_t kGetBlockSize = _IO(0, 2);
constexpr unsigned kTerminalIoctls = 'T';
constexpr unsigned kSocketIoctls = 0x89;
constexpr unsigned kBlockIoctls = 0x12;
constexpr unsigned kRandomIoctls = 'R';

Reply inspect(Call& call, Handle handle, std::uint32_t number) {
  return call.world().call({.op = Op::inspect, .handle = handle, .args = {number}});
}

bool device_would_serve(Call& call, Handle handle, std::uint32_t number) {
  // Without TIOCGPTPEER, which older kernels lack, the C library opens the other side by name.
  if (inspect(call, handle, TCGETS).result == 0) {
    return _IOC_TYPE(number) == kTerminalIoctls && number != TIOCGPTPEER;
  }
  const Reply status = accepted(call.world().call({.op = Op::stat, .handle = handle}));
  return major(load<struct stat>(status.data).st_rdev) != MEM_MAJOR ||
         _IOC_TYPE(number) == kRandomIoctls;
}

/// Whether Linux might do more than say ENOTTY. Programs try all sorts on a plain file, and expect
/// that answer, since each file system knows only some.
bool linux_would_serve(Call& call, const Description& description, std::uint32_t number) {
  if (number == FIOASYNC) return call.get<int>(call.pointer(2)) != 0;
  const auto* file = description.as<WorldFile>();
  const bool socket =
      file != nullptr ? S_ISSOCK(file->type) : description.as<SocketEnd>() != nullptr;
  if (socket) return _IOC_TYPE(number) == kSocketIoctls || number == TIOCOUTQ || number == FIONREAD;
  if (file == nullptr) return false;
  if (S_ISCHR(file->type)) return device_would_serve(call, file->handle, number);
  if (S_ISBLK(file->type)) return _IOC_TYPE(number) == kBlockIoctls;
  return file->is_storage() && (number == FIOQSIZE || number == kGetBlockSize);
}

Result serve_unknown(Call& call, const Description& description, std::uint32_t number) {
  const std::string what = fmt::format("ioctl {:#x}", number);
  const auto* file = description.as<WorldFile>();
  if (call.in_version_1()) {
    return file != nullptr && S_ISCHR(file->type) ? call.noted_as_unsupported(what, ENOTTY)
                                                  : -ENOTTY;
  }
  if (linux_would_serve(call, description, number)) return call.unsupported(what, ENOTTY);
  return number == FIOASYNC ? 0 : -ENOTTY;
}

Result forward_ioctl(Call& call, Handle handle, const world::Ioctl& ioctl) {
  using enum world::Ioctl::Kind;
  Request request{.op = ioctl.kind == inspects ? Op::inspect : Op::control,
                  .handle = handle,
                  .args = {ioctl.number}};
  if (ioctl.kind == takes_integer) request.args[1] = call.arg<int>(2);
  if (ioctl.kind == takes_data) request.data = call.read(call.pointer(2), ioctl.size);
  const Reply reply = accepted(call.world().call(std::move(request)));
  if (ioctl.kind == inspects) call.write(call.pointer(2), reply.data);
  return reply.result;
}

Result sys_ioctl(Call& call) {
  const int fd = call.arg<int>(0);
  const auto number = call.arg<std::uint32_t>(1);
  Description& description = opened(call, fd);
  if (number == FIOCLEX || number == FIONCLEX) {
    call.files().descriptor(fd).close_on_exec = number == FIOCLEX;
    return 0;
  }
  if (number == FIONBIO) {
    const int bit = call.get<int>(call.pointer(2)) != 0 ? O_NONBLOCK : 0;
    return set_flags(call, description, (description.flags & ~O_NONBLOCK) | bit);
  }
  if (const auto end = description.inflow() ? description.inflow() : description.outflow();
      end && number == FIONREAD) {
    call.put(call.pointer(2), static_cast<int>(call.open_files().pipe(*end).contents.size()));
    return 0;
  }
  if (const auto* ref = description.as<SocketRef>())
    return control_socket(call, ref->socket, number);
  if (auto result = control_terminal(call, description, number)) return *result;
  const auto* file = description.as<WorldFile>();
  const world::Ioctl* known = world::find_ioctl(number);
  if (file == nullptr || known == nullptr) return serve_unknown(call, description, number);
  return forward_ioctl(call, file->handle, *known);
}

constexpr auto kIoctlCalls = std::to_array<SystemCall>({{SYS_ioctl, sys_ioctl}});

}  // namespace

SystemCalls ioctl_calls() { return kIoctlCalls; }

}  // namespace twinvm::process
