#pragma once

#include <string>

namespace twinvm::launch {

/// Tries every way to run a guest, and shows what is in the way.
int examine();

/// Says by its result alone whether KVM runs "programs", or "kernels".
int answer(const std::string& text);

// Lines of what the doctor prints.
void show(std::string_view subject, std::string_view finding, std::string_view advice = {});
void show_cores();

}  // namespace twinvm::launch
