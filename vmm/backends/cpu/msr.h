#pragma once

#include <array>
#include <cstdint>

/// Model-specific registers. No system header offers these to user space.
namespace twinvm::cpu::msr {

constexpr std::uint32_t kTimeStampCounter = 0x10;
constexpr std::uint32_t kApicBase = 0x1b;
constexpr std::uint32_t kSysenterCs = 0x174;
constexpr std::uint32_t kSysenterEsp = 0x175;
constexpr std::uint32_t kSysenterEip = 0x176;
constexpr std::uint32_t kMiscEnable = 0x1a0;
constexpr std::uint32_t kPat = 0x277;
constexpr std::uint32_t kEfer = 0xc000'0080;
constexpr std::uint32_t kStar = 0xc000'0081;
constexpr std::uint32_t kLstar = 0xc000'0082;
constexpr std::uint32_t kCstar = 0xc000'0083;
constexpr std::uint32_t kSyscallMask = 0xc000'0084;
constexpr std::uint32_t kFsBase = 0xc000'0100;
constexpr std::uint32_t kGsBase = 0xc000'0101;
constexpr std::uint32_t kKernelGsBase = 0xc000'0102;

constexpr std::uint64_t kFastStrings = 1 << 0;  ///< In kMiscEnable.

/// Those that SYSCALL goes by.
inline constexpr std::array kOfSystemCalls{kStar, kLstar, kSyscallMask};

}  // namespace twinvm::cpu::msr
