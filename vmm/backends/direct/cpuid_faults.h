#pragma once

namespace twinvm::direct {

/// Finds out by turning the faults off for the calling thread, which Linux otherwise refuses.
bool cpuid_can_fault();

/// Makes CPUID fault on the calling thread, as it does on the guest's that it takes turns with.
/// Otherwise the host sets an MSR at each switch between them, which in a virtual machine doubles
/// the cost of an exit. Should the thread, or a library, run a CPUID, that works and ends this.
void start_cpuid_faults();

void end_cpuid_faults();

}  // namespace twinvm::direct
