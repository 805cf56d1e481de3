#pragma once

// The families of system calls, and what they have in common.

#include "platforms/process/call.h"
#include "platforms/process/memory/range.h"

namespace twinvm::process {

SystemCalls birth_calls();
SystemCalls clock_calls();
SystemCalls job_calls();
SystemCalls message_calls();
SystemCalls semaphore_calls();
SystemCalls sending_calls();
SystemCalls shared_memory_calls();
SystemCalls remote_memory_calls();
SystemCalls socket_calls();
SystemCalls socket_option_calls();
SystemCalls wait_calls();
SystemCalls exec_calls();
SystemCalls futex_calls();
SystemCalls identity_calls();
SystemCalls memory_calls();
SystemCalls memory_advice_calls();
SystemCalls scheduling_calls();
SystemCalls setting_calls();
SystemCalls signal_calls();
SystemCalls system_calls();
SystemCalls thread_calls();
SystemCalls timer_calls();

/// The unit of times(2).
constexpr int kTicksPerSecond = 100;
constexpr Duration kTick = Duration{1s} / kTicksPerSecond;

/// Long, because in reliable mode each slice ends in a rendezvous.
constexpr Duration kTimeSlice = 10ms;

/// The name that the kernel's headers give to a call.
std::string name_of_call(long number);

/// Serves a call that has the same answer every time, and about which nobody needs to be told.
template <std::int64_t kAnswer>
Result always(Call& /*call*/) {
  return kAnswer;
}

/// Serves a call that `twinvm exec` lacks.
template <int kError>
Result refused(Call& call) {
  return call.noted_as_unsupported(name_of_call(call.number()), kError);
}

/// Serves a call that version 1 lacked.
template <Result (*kServe)(Call&)>
Result since_version_2(Call& call) {
  return call.in_version_1() ? refused<ENOSYS>(call) : kServe(call);
}

/// Serves a call that is in no family's table.
Result serve_unlisted(Call& call);

bool has_capability(Call& call, int capability);

/// Serves a call that `twinvm exec` lacks, and that Linux too refuses to a process without this.
Result privileged(Call& call, int capability, std::string_view what);

template <int kCapability>
Result privileged(Call& call) {
  return privileged(call, kCapability, name_of_call(call.number()));
}

/// What sending no signal to a process or group outside the guest would give.
std::int64_t probe_other_process(Call& call, int id);

/// The id of the process's parent, which changes if that ends.
int parent_of(Process& process);

inline Result as_result(VirtualAddress address) { return static_cast<std::int64_t>(address.value); }

/// A wait that any signal handler ends with EINTR.
inline Wait wait_until(Instant deadline) { return {{deadline}, Wait::OnSignal::interrupt}; }

/// Stores a result through an argument, unless that is null.
template <Plain T>
void put_if_wanted(Call& call, std::size_t argument, const T& value) {
  if (call.arg(argument) != 0) call.put(call.pointer(argument), value);
}

/// Throws Refusal{EPERM} for an address that FS and GS cannot be given.
VirtualAddress segment_base(std::uint64_t address);

/// The thread with this id, or the caller for 0. Throws Refusal{ESRCH} if there is none, and stops
/// the run if the id is that of a process outside the guest.
Thread& thread_named(Call& call, int id);

/// The same for a process, which may be a zombie. The id of a thread stands for its process.
Process& process_named(Call& call, int id);

/// Writes back a part of what the program has stored in files, if `range` maps any and it is too
/// much for one attempt. Returns whether the call can go on. If not, it yields.
bool write_back_some(Call& call, Range range);

}  // namespace twinvm::process
