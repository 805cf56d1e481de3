#pragma once

#include <optional>

namespace twinvm::kvm {

/// The rate of the host's time-stamp counter, if guests can be given that counter: it must be
/// steady and the same on all cores, and KVM must let its offset be set exactly.
std::optional<unsigned> usable_tsc_kilohertz();

}  // namespace twinvm::kvm
