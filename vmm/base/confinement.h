#pragma once

namespace twinvm {

/// Limits every thread of this process, for good, to the system calls that the monitor of a booted
/// guest makes. Any other fails with EPERM. Above all, it can no longer start a program or a
/// process, signal or trace another, or make a socket or an ioctl of an unusual kind.
void confine();

}  // namespace twinvm
