#pragma once

#include <string>

namespace twinvm::launch {

/// Tries every way to run a guest, and shows what is in the way.
int examine();

/// Says by its result alone whether KVM runs "programs", or "kernels".
int answer(const std::string& text);

}  // namespace twinvm::launch
