// prctl, and other settings of the process.

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/loader/loader.h"

namespace twinvm::process {
namespace {

Result sys_personality(Call& call) {
  std::uint16_t& personality = call.process().facts.personality;
  if (call.arg<int>(0) == -1) return personality;
  // Addresses are never randomised. The other flags would change what calls do.
  if (((call.arg<unsigned>(0) ^ personality) & ~ADDR_NO_RANDOMIZE) != 0) {
    call.unsupported("another personality", 0);
  }
  return std::exchange(personality, call.arg<std::uint16_t>(0));
}

/// A setting of prctl that is remembered. Only the first has an effect that a program can see.
struct Option {
  int set;
  int get;
  std::uint64_t initial;
  bool through_pointer;
};

constexpr auto kOptions = std::to_array<Option>({
    {PR_SET_PDEATHSIG, PR_GET_PDEATHSIG, 0, true},
    {PR_SET_CHILD_SUBREAPER, PR_GET_CHILD_SUBREAPER, 0, true},
    {PR_SET_DUMPABLE, PR_GET_DUMPABLE, 1, false},
    {PR_SET_KEEPCAPS, PR_GET_KEEPCAPS, 0, false},
    {PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS, 0, false},
    {PR_SET_THP_DISABLE, PR_GET_THP_DISABLE, 0, false},
    {PR_SET_TIMERSLACK, PR_GET_TIMERSLACK, 50'000, false},
});

Result exchange_option(Call& call, const Option& option) {
  auto& value = call.process().options.try_emplace(option.set, option.initial).first->second;
  if (call.arg<int>(0) == option.set) {
    if (option.set == PR_SET_PDEATHSIG && !call.in_version_1()) {
      if (call.arg(1) > kSignals) return -EINVAL;
      if (call.process().is_first()) watch_parent(call.process(), call.arg<int>(1));
    }
    value = call.arg(1);
  } else if (option.through_pointer) {
    call.put(call.pointer(1), static_cast<int>(value));
  } else {
    return static_cast<std::int64_t>(value);
  }
  return 0;
}

Result serve_other_option(Call& call, int option) {
  constexpr int kLastOfLinux61 = PR_SME_GET_VL;
  const bool asks = option != PR_CAP_AMBIENT || call.arg(1) == PR_CAP_AMBIENT_IS_SET;
  switch (option) {
    case PR_CAP_AMBIENT:
    case PR_CAPBSET_READ:
    case PR_GET_SECCOMP:
    case PR_GET_SECUREBITS:
    case PR_GET_SPECULATION_CTRL:
    case PR_GET_TIMING:
      if (!asks) break;
      return call.world()
          .call({.op = Op::inquire,
                 .args = {static_cast<std::int64_t>(Inquiry::setting), option,
                          call.arg<std::int64_t>(1), call.arg<std::int64_t>(2)}})
          .result;
    case PR_CAPBSET_DROP:
    case PR_SET_SECUREBITS: return privileged(call, CAP_SETPCAP, fmt::format("prctl {}", option));
    // Many kernels are built without these.
    case PR_GET_TID_ADDRESS:
    case PR_SCHED_CORE:
    case PR_SET_SPECULATION_CTRL: return -EINVAL;
    default:
      // So it is with the recent ones, and with those whose numbers spell a name.
      if (option <= 0 || option > kLastOfLinux61) return -EINVAL;
  }
  return call.unsupported(fmt::format("prctl {}", option), EINVAL);
}

Result sys_prctl(Call& call) {
  const auto request = call.arg<int>(0);
  for (const Option& option : kOptions) {
    if (request == option.set || request == option.get) return exchange_option(call, option);
  }
  std::string& name = call.thread().name;
  switch (request) {
    case PR_SET_NAME:
      name.clear();
      while (name.size() < kLongestThreadName) {
        const auto letter = call.get<char>(call.pointer(1) + name.size());
        if (letter == '\0') break;
        name += letter;
      }
      return 0;
    case PR_GET_NAME: {
      std::array<char, kLongestThreadName + 1> padded{};
      name.copy(padded.data(), kLongestThreadName);
      call.put(call.pointer(1), padded);
      return 0;
    }
    case PR_SET_SECCOMP: return call.noted_as_unsupported("seccomp", EINVAL);
    default: return call.in_version_1() ? -EINVAL : serve_other_option(call, request);
  }
}

/// It changes only how soon the host's disks serve a request, so it is only remembered.
std::uint64_t& io_priority(Call& call) {
  constexpr int kOfProcess = 1;
  constexpr int kKey = -1;  // That of no prctl.
  if (call.in_version_1() || call.arg<int>(0) != kOfProcess) {
    refused<ENOSYS>(call);
    throw Refusal{ENOSYS};
  }
  return process_named(call, call.arg<int>(1)).options[kKey];
}

Result sys_ioprio_get(Call& call) { return static_cast<std::int64_t>(io_priority(call)); }

Result sys_ioprio_set(Call& call) {
  io_priority(call) = call.arg<std::uint16_t>(2);
  return 0;
}

constexpr auto kSettingCalls = std::to_array<SystemCall>({
    {SYS_personality, sys_personality},
    {SYS_prctl, sys_prctl},
    {SYS_ioprio_get, sys_ioprio_get},
    {SYS_ioprio_set, sys_ioprio_set},
});

}  // namespace

SystemCalls setting_calls() { return kSettingCalls; }

}  // namespace twinvm::process
