#include "platforms/process/threads/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "platforms/process/dispatch.h"
#include "platforms/process/families.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// The threads that wait at an address, longest first.
std::vector<Thread*> waiters(Process& process, VirtualAddress address, std::int64_t most,
                             std::uint32_t bits = FUTEX_BITSET_MATCH_ANY) {
  std::vector<Thread*> first;
  for (const auto& [ticket, thread] :
       process.scheduler.waits.at_word(process.memory().identify_word(address))) {
    if (std::ssize(first) >= most) break;
    const std::uint32_t its_bits = thread->futex.value().bits;
    if (its_bits == bits || (its_bits & bits) != 0) first.push_back(thread);
  }
  return first;
}

FutexWait join_queue(Process& process, VirtualAddress address, std::uint32_t bits) {
  return {address, bits, ++process.tree.futex_tickets, process.memory().identify_word(address)};
}

std::int64_t wake(Process& process, VirtualAddress address, int most,
                  std::uint32_t bits = FUTEX_BITSET_MATCH_ANY) {
  const std::vector<Thread*> woken = waiters(process, address, most, bits);
  for (Thread* thread : woken) finish_call(*thread->process, *thread, 0);
  return std::ssize(woken);
}

/// Replaces a word with `change` of it, although other processors may be using it. Returns what it
/// held, or nothing if it cannot be written.
std::optional<std::uint32_t> update(Process& process, VirtualAddress address, auto&& change) {
  std::uint32_t* word = process.memory().word(address);
  if (word == nullptr) return std::nullopt;
  const std::atomic_ref shared{*word};
  std::uint32_t old = shared.load();
  while (!shared.compare_exchange_weak(old, change(old))) {
  }
  return old;
}

/// When to look at the time again, or nothing if it has run out.
std::optional<Instant> wait_limit(Call& call, int operation) {
  if (call.arg(3) == 0) return kNever;
  const Duration time = call.timeout_at(call.pointer(3));
  if ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT) {
    return next_look(call.world(), CLOCK_MONOTONIC, call.deadline_after(time).time_since_epoch());
  }
  const bool real_time =
      (operation & FUTEX_CLOCK_REALTIME) != 0 || (operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI;
  return next_look(call.world(), real_time ? CLOCK_REALTIME : CLOCK_MONOTONIC, time);
}

/// The file that holds the word, if the call means it to be shared with other processes.
std::optional<FileId> file_of_word(Call& call) {
  if ((call.arg<int>(1) & FUTEX_PRIVATE_FLAG) != 0) return std::nullopt;
  return call.process().memory().shared_outside(call.pointer(0));
}

/// A waker finishes the call. So when it is run again, only the time is left to check. But one in
/// another process cannot, so a word in a file is looked at from time to time.
Result wait(Call& call, int operation, std::uint32_t bits) {
  const auto limit = wait_limit(call, operation);
  if (!call.progress().waited) {
    if (call.get<std::uint32_t>(call.pointer(0)) != call.arg<std::uint32_t>(2)) return -EAGAIN;
    call.thread().futex = join_queue(call.process(), call.pointer(0), bits);
  } else if (auto& futex = call.thread().futex; futex && futex->word.file == FileId{}) {
    // The shared mappings of version 1 become views when it is resumed.
    futex->word = call.process().memory().identify_word(futex->address);
  }
  if (!limit) return -ETIMEDOUT;
  if (file_of_word(call)) {
    constexpr Duration kBetweenLooks = 20ms;
    if (call.get<std::uint32_t>(call.pointer(0)) != call.arg<std::uint32_t>(2)) return 0;
    const Instant next = std::min(*limit, call.now() + kBetweenLooks);
    return call.arg(3) == 0 ? Wait{{next}} : wait_until(next);
  }
  return call.arg(3) == 0 ? Wait{} : wait_until(*limit);
}

Result requeue(Call& call) {
  if (call.arg<int>(2) < 0 || call.arg<int>(3) < 0) return -EINVAL;
  std::int64_t count = wake(call.process(), call.pointer(0), call.arg<int>(2));
  for (Thread* thread : waiters(call.process(), call.pointer(0), call.arg<int>(3))) {
    call.tree().scheduler.waits.remove(*thread);
    thread->futex = join_queue(call.process(), call.pointer(4), thread->futex.value().bits);
    call.tree().scheduler.waits.add(*thread);
    ++count;
  }
  return count;
}

Result wake_with_operation(Call& call) {
  const auto code = call.arg<std::uint32_t>(5);
  const auto signed_field = [&](int lowest_bit) {
    return static_cast<std::int32_t>(code << (20 - lowest_bit)) >> 20;
  };
  const unsigned operation = code >> 28 & ~FUTEX_OP_OPARG_SHIFT;
  const unsigned comparison = code >> 24 & 0xf;
  const bool shifted = (code >> 28 & FUTEX_OP_OPARG_SHIFT) != 0;
  const std::uint32_t operand = shifted ? 1U << (signed_field(12) & 31) : signed_field(12);
  if (operation > FUTEX_OP_XOR || comparison > FUTEX_OP_CMP_GE) return -ENOSYS;

  const auto old = update(call.process(), call.pointer(4), [&](std::uint32_t value) {
    return std::array{operand, value + operand, value | operand, value & ~operand,
                      value ^ operand}[operation];  // From FUTEX_OP_SET on.
  });
  if (!old) return -EFAULT;
  const auto order = static_cast<std::int32_t>(*old) <=> signed_field(0);
  const std::array holds{std::is_eq(order),   std::is_neq(order), std::is_lt(order),
                         std::is_lteq(order), std::is_gt(order),  std::is_gteq(order)};
  const std::int64_t first = wake(call.process(), call.pointer(0), call.arg<int>(2));
  return first + (holds[comparison] ? wake(call.process(), call.pointer(4), call.arg<int>(3)) : 0);
}

// Threads have no priorities here, so a lock that inherits them differs only in its protocol: the
// word names the owner, and passes straight to the next.

/// Returns 0 if the caller now has the lock, and -EAGAIN if another thread does.
std::int64_t try_lock(Call& call) {
  const std::uint32_t self = call.thread_id();
  const auto old = update(call.process(), call.pointer(0), [&](std::uint32_t value) {
    return value | ((value & FUTEX_TID_MASK) == 0 ? self : FUTEX_WAITERS);
  });
  if (!old) return -EFAULT;
  const auto owner = static_cast<int>(*old & FUTEX_TID_MASK);
  if (owner == 0) return 0;
  if (owner == call.thread_id()) return -EDEADLK;
  return call.tree().scheduler.find(owner) != nullptr ? -EAGAIN : -ESRCH;
}

Result await_handover(Call& call, int operation) {
  const auto limit = wait_limit(call, operation);
  if (!call.progress().waited) {
    if (const std::int64_t result = try_lock(call); result != -EAGAIN) return result;
    call.thread().futex = join_queue(call.process(), call.pointer(0), FutexWait::kForLock);
  }
  if (!limit) return -ETIMEDOUT;
  return Wait{{*limit}, Wait::OnSignal::restart};
}

/// Passes a lock from `owner` to the thread that has waited longest, or frees it.
std::int64_t hand_over(Process& process, VirtualAddress address, std::uint32_t owner,
                       std::uint32_t marks = 0) {
  const std::vector<Thread*> next = waiters(process, address, 1, FutexWait::kForLock);
  const std::uint32_t passed = marks | (next.empty() ? 0 : next[0]->id | FUTEX_WAITERS);
  const auto old = update(process, address, [&](std::uint32_t value) {
    return (value & FUTEX_TID_MASK) == owner ? passed : value;
  });
  if (!old) return -EFAULT;
  if ((*old & FUTEX_TID_MASK) != owner) return -EPERM;
  if (!next.empty()) finish_call(*next[0]->process, *next[0], 0);
  return 0;
}

Result sys_futex(Call& call) {
  const auto operation = call.arg<int>(1);
  const auto bits = call.arg<std::uint32_t>(5);
  const int to_wake = std::max(call.arg<int>(2), 1);
  if (call.arg(0) % sizeof(std::uint32_t) != 0) return -EINVAL;
  const int command = operation & FUTEX_CMD_MASK;
  if (const auto file = file_of_word(call);
      file && command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) {
    call.tree().memory.cache.require_solitude(*file, "a futex there cannot wake it");
  }
  switch (command) {
    case FUTEX_WAIT: return wait(call, operation, FUTEX_BITSET_MATCH_ANY);
    case FUTEX_WAIT_BITSET: return bits == 0 ? -EINVAL : wait(call, operation, bits);
    case FUTEX_WAKE: return wake(call.process(), call.pointer(0), to_wake);
    case FUTEX_WAKE_BITSET:
      return bits == 0 ? -EINVAL : wake(call.process(), call.pointer(0), to_wake, bits);
    case FUTEX_REQUEUE: return requeue(call);
    case FUTEX_CMP_REQUEUE:
      return call.get<std::uint32_t>(call.pointer(0)) == bits ? requeue(call) : -EAGAIN;
    case FUTEX_WAKE_OP: return wake_with_operation(call);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2: return await_handover(call, operation);
    case FUTEX_TRYLOCK_PI: return try_lock(call);
    case FUTEX_UNLOCK_PI: return hand_over(call.process(), call.pointer(0), call.thread_id());
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_CMP_REQUEUE_PI:
      return call.noted_as_unsupported("a requeue with priority inheritance", ENOSYS);
    default: return -ENOSYS;
  }
}

Result sys_set_robust_list(Call& call) {
  if (call.arg(1) != sizeof(robust_list_head)) return -EINVAL;
  call.thread().robust_list = call.pointer(0);
  return 0;
}

Result sys_get_robust_list(Call& call) {
  call.put(call.pointer(1), thread_named(call, call.arg<int>(0)).robust_list);
  call.put(call.pointer(2), sizeof(robust_list_head));
  return 0;
}

void abandon_mutex(Process& process, VirtualAddress address, std::uint32_t owner) {
  const auto old = update(process, address, [&](std::uint32_t value) {
    return (value & FUTEX_TID_MASK) == owner ? (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED : value;
  });
  if (old) wake(process, address, 1);
}

void abandon_mutexes(Process& process, const Thread& thread) {
  struct Head {
    VirtualAddress first;
    std::int64_t word_offset = 0;
    VirtualAddress in_progress;
  } head;
  if (!process.memory().read(thread.robust_list, writable_bytes_of(head))) return;
  // The lowest bit of a link says that its mutex inherits priority.
  const auto target = [](VirtualAddress link) { return VirtualAddress{link.value & ~1ULL}; };
  VirtualAddress entry = target(head.first);
  for (int left = ROBUST_LIST_LIMIT; left > 0 && entry != thread.robust_list; --left) {
    const VirtualAddress word = entry + head.word_offset;
    if (!process.memory().read(entry, writable_bytes_of(entry))) break;
    entry = target(entry);
    abandon_mutex(process, word, thread.id);
  }
  if (head.in_progress.value != 0) {
    abandon_mutex(process, target(head.in_progress) + head.word_offset, thread.id);
  }
}

constexpr auto kFutexCalls = std::to_array<SystemCall>({
    {SYS_futex, sys_futex},
    {SYS_set_robust_list, sys_set_robust_list},
    {SYS_get_robust_list, sys_get_robust_list},
});

}  // namespace

void abandon_futexes(Process& process, const Thread& thread) {
  for (const int id : std::set{process.scheduler.waits.for_locks()}) {
    const Thread* other = process.scheduler.find(id);
    if (other == nullptr || !other->futex) continue;
    hand_over(*other->process, other->futex->address, thread.id, FUTEX_OWNER_DIED);
  }
  abandon_mutexes(process, thread);
}

void announce_end(Process& process, const Thread& thread) {
  abandon_futexes(process, thread);
  if (update(process, thread.id_to_clear, [](std::uint32_t /*id*/) { return 0U; })) {
    wake(process, thread.id_to_clear, 1);
  }
}

SystemCalls futex_calls() { return kFutexCalls; }

}  // namespace twinvm::process
