#pragma once

#include "base/clock.h"

namespace twinvm {

/// Asking the host for processor time takes a system call, so it is asked at most this often, and
/// the figures may be off by as much.
constexpr Duration kUsageResolution = 200us;

/// What has been used of the host.
struct Usage {
  Duration time{};  ///< Of a processor.
  long page_faults = 0;
};

/// Counts what another process has done while the calling thread waited as that thread's own.
void add_delegated_usage(Usage usage);

// These include what was spent inside a guest.

Duration thread_cpu_time();
long thread_page_faults();
Duration process_cpu_time();

}  // namespace twinvm
