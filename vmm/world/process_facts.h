#pragma once

#include <sys/resource.h>
#include <sys/utsname.h>

#include <array>
#include <cstdint>

#include "world/request.h"

namespace twinvm {

/// Who TwinVM's process is and what it was started with. A program under `twinvm exec` inherits it.
struct ProcessFacts {
  std::int32_t id = 0, parent = 0, group = 0, session = 0;
  std::uint32_t user = 0, effective_user = 0, user_group = 0, effective_group = 0;
  std::uint64_t ignored_signals = 0, blocked_signals = 0;  ///< Signal N is bit N - 1.
  std::array<rlimit, RLIM_NLIMITS> limits{};
  std::uint32_t group_count = 0;
  std::array<std::uint32_t, 256> groups{};
  std::int32_t niceness = 0;
  std::uint16_t personality = 0;
  utsname system{};
};
static_assert(std::has_unique_object_representations_v<ProcessFacts>, "it must have no padding");

namespace world {

/// Call it before the monitor changes its own limits and signals.
ProcessFacts gather_process_facts();

/// The reply to Op::system_load.
Reply read_system_load();

bool is_own_thread(std::int64_t id);

/// Takes TwinVM and its replicas out of records from getdents64 on /proc.
void hide_own_processes(Bytes& records);

/// The reply to Op::inquire.
Reply inquire(const Request& request, const ProcessFacts& facts);

}  // namespace world
}  // namespace twinvm
