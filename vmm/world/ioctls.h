#pragma once

#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace twinvm::world {

/// An ioctl that may pass through the World. No other does, as its argument's shape is unknown.
struct Ioctl {
  enum class Kind { inspects, takes_data, takes_integer };

  std::uint32_t number = 0;
  Kind kind = Kind::inspects;
  std::size_t size = 0;  ///< Of what its argument points to.
};

/// The kernel's struct termios, which is shorter than the C library's, and its struct termios2.
constexpr std::size_t kTermiosSize = 36;
constexpr std::size_t kTermios2Size = 44;

// The system's headers for these cannot be included along with the C library's.
constexpr std::uint32_t kGetTermios2 = _IOC(_IOC_READ, 'T', 0x2a, kTermios2Size);
constexpr std::uint32_t kSetTermios2 = _IOC(_IOC_WRITE, 'T', 0x2b, kTermios2Size);
constexpr std::uint32_t kDrainAndSetTermios2 = _IOC(_IOC_WRITE, 'T', 0x2c, kTermios2Size);
constexpr std::uint32_t kFlushAndSetTermios2 = _IOC(_IOC_WRITE, 'T', 0x2d, kTermios2Size);
constexpr std::uint32_t kGetSectorSize = _IO(0x12, 104);
constexpr std::uint32_t kGetDeviceSize = _IOR(0x12, 114, std::uint64_t);

/// Null for an ioctl that is not known.
inline const Ioctl* find_ioctl(std::uint32_t number) {
  using enum Ioctl::Kind;
  static constexpr auto kIoctls = std::to_array<Ioctl>({
      {TCGETS, inspects, kTermiosSize},
      {TCSETS, takes_data, kTermiosSize},
      {TCSETSW, takes_data, kTermiosSize},
      {TCSETSF, takes_data, kTermiosSize},
      {kGetTermios2, inspects, kTermios2Size},
      {kSetTermios2, takes_data, kTermios2Size},
      {kDrainAndSetTermios2, takes_data, kTermios2Size},
      {kFlushAndSetTermios2, takes_data, kTermios2Size},
      {TCFLSH, takes_integer},
      {TCSBRK, takes_integer},
      {TCXONC, takes_integer},
      {TIOCGWINSZ, inspects, sizeof(winsize)},
      {TIOCSWINSZ, takes_data, sizeof(winsize)},
      {TIOCGPGRP, inspects, sizeof(int)},
      {TIOCGSID, inspects, sizeof(int)},
      {TIOCOUTQ, inspects, sizeof(int)},
      {TIOCGPTN, inspects, sizeof(int)},
      {TIOCSPTLCK, takes_data, sizeof(int)},
      {FIONREAD, inspects, sizeof(int)},
      {kGetSectorSize, inspects, sizeof(int)},
      {kGetDeviceSize, inspects, sizeof(std::uint64_t)},
  });
  const auto* found = std::ranges::find(kIoctls, number, &Ioctl::number);
  return found == kIoctls.end() ? nullptr : found;
}

}  // namespace twinvm::world
