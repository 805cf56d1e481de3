#pragma once

#include <future>
#include <thread>

#include "backends/cpu/system.h"

namespace twinvm {

/// Runs a tiny guest in lockstep on the cores that a real one is about to use, with one flip
/// planted. It goes on in the background, so that the real guest can be loaded meanwhile.
class SelfTest {
 public:
  SelfTest(const cpu::System& system, std::vector<unsigned> cores, unsigned patience);

  /// Throws an Error unless the flip was caught, nothing else was, and the answer is right.
  void check() { verdict_.get(); }

 private:
  std::future<void> verdict_;
  std::jthread thread_;
};

}  // namespace twinvm
