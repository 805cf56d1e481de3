#pragma once

#include "engine/replica/platform.h"
#include "simulation/program.h"

namespace twinvm::simulation {

/// A processor's number as a handle, so that the first one's output is the standard one.
inline Handle handle_of(unsigned cpu) { return Handle{cpu + 1}; }
inline std::size_t cpu_of(Handle handle) { return static_cast<std::size_t>(handle) - 1; }

/// Toy programs, one for each processor, under a platform that finishes each short or failed
/// request before the program goes on.
class ToyGuest final : public Guest {
 public:
  /// The platform wants attention every `tick`, if that is not zero.
  ToyGuest(Dice& dice, unsigned cpus, bool unstable, Duration its_tick);

  Shape shape() const override;
  std::unique_ptr<Platform> make_platform(Hardware& hardware, World& world) override;
  std::optional<VirtualAddress> locate(const Platform& /*platform*/, unsigned /*cpu*/,
                                       std::string_view /*symbol*/) override {
    return std::nullopt;
  }

  std::vector<Program> programs;
  Duration tick;
  Duration lease;  ///< Each service grants one for so long, if that is not zero.
  mutable std::uint64_t revocations = 0;
};

}  // namespace twinvm::simulation
