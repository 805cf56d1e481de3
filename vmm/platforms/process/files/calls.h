#pragma once

// The families of file calls, and what they share.

#include <sys/syscall.h>

#include "platforms/process/files/buffers.h"
#include "platforms/process/files/files.h"

namespace twinvm::process {

SystemCalls attribute_calls();
SystemCalls control_calls();
SystemCalls copy_calls();
SystemCalls descriptor_calls();
SystemCalls directory_calls();
SystemCalls epoll_calls();
SystemCalls event_calls();
SystemCalls ioctl_calls();
SystemCalls poll_calls();
SystemCalls notification_calls();
SystemCalls status_calls();
SystemCalls storage_calls();
SystemCalls transfer_calls();

/// A read and a write on the descriptor in the first argument, with the MSG_ flags of recv and
/// send.
Result receive(Call& call, Buffers (*parse)(Call&), int flags);
Result transmit(Call& call, Buffers (*parse)(Call&), int flags);

/// Serves F_SETFL.
Result set_flags(Call& call, Description& description, int flags);

/// Whether a file may reach this size under RLIMIT_FSIZE.
bool may_grow_file(Call& call, std::uint64_t size);

/// Passes a result through, or throws a Refusal if it is an errno.
inline std::int64_t accepted(std::int64_t result) {
  if (result < 0) throw Refusal{static_cast<int>(-result)};
  return result;
}

inline Reply accepted(Reply reply) {
  accepted(reply.result);
  return reply;
}

/// Throws Refusal{EINVAL} if there is a flag that is not `known`.
inline int only(int known, int flags) {
  if ((flags & ~known) != 0) throw Refusal{EINVAL};
  return flags;
}

/// What a descriptor refers to, which must be more than O_PATH gives.
inline Description& opened(Call& call, int fd) {
  Description& description = call.files().at(fd);
  if (description.path_only()) throw Refusal{EBADF};
  return description;
}

/// The same for one kind of object. Any other is refused with `otherwise`.
template <class T>
T& opened_as(Call& call, int fd, int otherwise = EINVAL) {
  T* object = opened(call, fd).as<T>();
  if (object == nullptr) throw Refusal{otherwise};
  return *object;
}

/// Gives a new description the lowest unused descriptor. O_CLOEXEC may be among `flags`.
inline int install(Call& call, Description::Object object, int flags) {
  Files& files = call.files();
  return files.install(files.unused(call.descriptor_limit()),
                       {std::move(object), flags & ~O_CLOEXEC}, (flags & O_CLOEXEC) != 0);
}

/// Stores the descriptors that the next two calls of `install` will give.
inline void announce_pair(Call& call, VirtualAddress to) {
  const int first = call.files().unused(call.descriptor_limit());
  call.put(to, std::array{first, call.files().unused(call.descriptor_limit(), first + 1)});
}

/// For a thing that no handle announces, such as the release of a lock.
inline Wait try_again_soon(Call& call) { return {.until = {.deadline = call.now() + 10ms}}; }

}  // namespace twinvm::process
