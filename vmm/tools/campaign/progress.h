#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"

namespace twinvm::campaign {

/// A bar on stderr with the rate and the time left. It shows only on a terminal.
class Progress {
 public:
  /// `done` of the `total` experiments were there already, and do not count towards the rate.
  Progress(std::string label, std::uint64_t done, std::uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::uint64_t done);

 private:
  std::string label_;
  std::uint64_t first_;
  std::uint64_t total_;
  Instant start_ = Clock::now();
  bool visible_;
};

}  // namespace twinvm::campaign
