#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <vector>

#include "backends/kvm/trial.h"

namespace twinvm::test {

/// The processes that the direct back end has made for a monitor.
std::vector<pid_t> replicas_of(pid_t monitor);

}  // namespace twinvm::test

#define REQUIRE_KVM() \
  if (const auto obstacle = ::twinvm::kvm::try_program()) GTEST_SKIP() << *obstacle
