// Reading and writing another process's memory, as MPI libraries do for large messages.

#include <sys/syscall.h>
#include <sys/uio.h>

#include "platforms/process/families.h"
#include "platforms/process/files/buffers.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// Copies a piece that lies within one of the other's pages. Returns whether all of it was there.
bool copy_piece(const Buffers& own, std::size_t offset, AddressSpace& other, Range piece,
                bool writes) {
  if (writes) {
    const Bytes bytes = own.gather(offset, piece.size());
    return bytes.size() == piece.size() && other.write(piece.start, bytes);
  }
  Bytes bytes(piece.size());
  if (own.room(offset, bytes.size()) < bytes.size() || !other.read(piece.start, bytes))
    return false;
  own.scatter(offset, bytes);
  return true;
}

template <bool kWrites>
Result copy_between_processes(Call& call) {
  if (call.arg(5) != 0 || call.arg(4) > UIO_MAXIOV) return -EINVAL;
  const Buffers own = Buffers::vector(call);
  const auto theirs = load_all<iovec>(call.read(call.pointer(3), call.arg(4) * sizeof(iovec)));
  if (call.arg<int>(0) <= 0) return -ESRCH;
  Process& other = process_named(call, call.arg<int>(0));
  if (other.ended()) return -ESRCH;
  const ProcessFacts& caller = call.process().facts;
  if (caller.user != 0 &&
      (caller.user != other.facts.user || caller.user != other.facts.effective_user)) {
    return -EPERM;
  }

  std::size_t done = 0;
  for (const iovec& part : theirs) {
    VirtualAddress address{reinterpret_cast<std::uint64_t>(part.iov_base)};
    for (std::size_t left = std::min(part.iov_len, own.size() - done); left > 0;) {
      const std::size_t size = std::min(left, kPageSize - address.page_offset());
      if (!copy_piece(own, done, other.memory(), Range::of(address, size), kWrites)) {
        return done > 0 ? static_cast<std::int64_t>(done) : -EFAULT;
      }
      address += size;
      done += size;
      left -= size;
    }
  }
  return static_cast<std::int64_t>(done);
}

constexpr auto kRemoteMemoryCalls = std::to_array<SystemCall>({
    {SYS_process_vm_readv, since_version_2<copy_between_processes<false>>},
    {SYS_process_vm_writev, since_version_2<copy_between_processes<true>>},
});

}  // namespace

SystemCalls remote_memory_calls() { return kRemoteMemoryCalls; }

}  // namespace twinvm::process
