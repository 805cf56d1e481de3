#pragma once

// The xAPIC's registers, as the Intel SDM (volume 3, "Advanced Programmable Interrupt Controller")
// gives them.

#include <cstdint>

namespace twinvm::devices::apic {

constexpr unsigned kStride = 0x10;

constexpr unsigned kId = 0x20;
constexpr unsigned kVersion = 0x30;
constexpr unsigned kTaskPriority = 0x80;
constexpr unsigned kProcessorPriority = 0xa0;
constexpr unsigned kEndOfInterrupt = 0xb0;
constexpr unsigned kLogicalId = 0xd0;
constexpr unsigned kDestinationFormat = 0xe0;
constexpr unsigned kSpurious = 0xf0;
constexpr unsigned kInService = 0x100;
constexpr unsigned kTriggerMode = 0x180;
constexpr unsigned kRequested = 0x200;
constexpr unsigned kErrors = 0x280;
constexpr unsigned kCommandLow = 0x300;
constexpr unsigned kCommandHigh = 0x310;
constexpr unsigned kTimerVector = 0x320;
constexpr unsigned kLint0Vector = 0x350;
constexpr unsigned kLint1Vector = 0x360;
constexpr unsigned kErrorVector = 0x370;
constexpr unsigned kInitialCount = 0x380;
constexpr unsigned kCurrentCount = 0x390;
constexpr unsigned kDivider = 0x3e0;
/// AMD's vector for deferred errors.
constexpr unsigned kDeferredErrorVector = 0x520;

// In kSpurious.
constexpr std::uint32_t kEnabled = 1 << 8;

// In a local vector, the command register or a redirection entry of the I/O APIC.
constexpr std::uint32_t kLowestPriority = 1 << 8;
constexpr std::uint32_t kNmi = 4 << 8;
constexpr std::uint32_t kInit = 5 << 8;
constexpr std::uint32_t kStartup = 6 << 8;
constexpr std::uint32_t kExternal = 7 << 8;
constexpr std::uint32_t kDeliveryMask = 7 << 8;
constexpr std::uint32_t kLogical = 1 << 11;
constexpr std::uint32_t kAssert = 1 << 14;
constexpr std::uint32_t kLevelTriggered = 1 << 15;
constexpr std::uint32_t kMasked = 1 << 16;
constexpr std::uint32_t kPeriodic = 1 << 17;

// In kErrors.
constexpr std::uint8_t kSentIllegalVector = 1 << 5;
constexpr std::uint8_t kReceivedIllegalVector = 1 << 6;

}  // namespace twinvm::devices::apic
