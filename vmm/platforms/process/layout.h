#pragma once

#include "backends/cpu/vm.h"

/// Where things are in a process's address space. Nothing is randomised.
namespace twinvm::process::layout {

constexpr VirtualAddress kLowest = cpu::Vm::kLowestAddress;
constexpr VirtualAddress kRelocatableProgram{0x5555'5555'4000};
/// Large blocks that mremap had to move. They lie far apart, so that none has to move again.
constexpr VirtualAddress kGrowingBlocks{0x6800'0000'0000};
/// Mappings go upwards from here, so that the newest can grow in place.
constexpr VirtualAddress kMappings{0x7800'0000'0000};
constexpr VirtualAddress kMappingsEnd{0x7ff0'0000'0000};
constexpr VirtualAddress kStackTop{0x7fff'ffc0'0000};
constexpr std::uint64_t kLargestStack = 32 * kGiB;
/// The entry stubs and descriptor tables. The program's own addresses end here.
constexpr VirtualAddress kSystem{0x7fff'ffe0'0000};

static_assert(kMappingsEnd < kStackTop - kLargestStack, "the stack needs a guard gap");

}  // namespace twinvm::process::layout
