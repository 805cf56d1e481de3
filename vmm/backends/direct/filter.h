#pragma once

#include <linux/filter.h>

#include <vector>

namespace twinvm::direct {

/// The seccomp filter of a replica's process. A system call becomes SIGSYS, unless it comes from
/// the stub's code and reaches nothing but this process and the RAM of its replica.
///
/// libseccomp cannot ask where a call comes from.
std::vector<sock_filter> make_filter();

}  // namespace twinvm::direct
