#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"
#include "kvm/abi.h"

namespace twinvm::pc {

/// Does to `regs` what the instructions that start within the first `size` bytes of `code` would,
/// and returns what they push, first value first. It knows the few instructions that exception
/// handlers begin with, and returns nothing if it meets another.
std::optional<std::vector<std::uint64_t>> run_displaced(ByteView code, std::size_t size,
                                                        kvm_regs& regs);

}  // namespace twinvm::pc
