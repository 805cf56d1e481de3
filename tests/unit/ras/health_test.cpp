#include "base/health/health.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "backends/hosts/hosts.h"
#include "base/health/interval_tuner.h"
#include "engine/replica/poison.h"
#include "tools/control/health_report.h"

namespace twinvm::ras {
namespace {

class HealthTest : public testing::Test {
 protected:
  bool report(const Part& part) { return health_.report({part, Severity::recoverable}); }

  Telemetry telemetry_;
  Health health_{telemetry_};
};

TEST_F(HealthTest, ACoreIsRemovedOnlyIfItStandsOut) {
  for (int i = 0; i < 20; ++i) EXPECT_FALSE(report(Part::core(i % 2)));
  EXPECT_FALSE(health_.suspects_a_core());
  for (int i = 0; i < 29; ++i) EXPECT_FALSE(report(Part::core(1)));
  EXPECT_TRUE(health_.suspects_a_core());
  EXPECT_TRUE(report(Part::core(1)));
}

TEST_F(HealthTest, ARemovedPartKeepsItsRateAndStartsAfresh) {
  while (!report(Part::core(1))) continue;
  health_.removed(Part::core(1), Action::drained, "");
  EXPECT_GT(control::health_report(health_)["parts"][0]["per_hour"].get<double>(), 10);
  EXPECT_FALSE(report(Part::core(1)));
}

TEST_F(HealthTest, AFloodIsCountedInBoundedSpace) {
  std::size_t events = 0;
  const Telemetry::Subscription subscription{telemetry_, [&](const Event&) { ++events; }};
  report(Part::device("disk0"));
  for (PageNumber page = 0; page < 1200; ++page) report(Part::page("leader", page));
  EXPECT_EQ(telemetry_.statistics().errors[1], 1201);
  EXPECT_LE(events, 102 + 10 * to_seconds(telemetry_.elapsed()));
  EXPECT_EQ(health_.summary().parts.size(), Health::kMostParts);
  EXPECT_EQ(health_.summary().queue.size(), Health::kMostQueued);
  EXPECT_TRUE(health_.summary().parts.contains(Part::device("disk0")));
}

TEST_F(HealthTest, AFatalErrorOfAnyPartEndsTheRun) {
  EXPECT_THROW(health_.report({Part::core(0), Severity::fatal}), Error);
  EXPECT_TRUE(health_.evidence());
}

TEST(IntervalTuner, FindsYoungsInterval) {
  // A checkpoint of 1 ms and a fault every 5 s that loses half an interval: sqrt(2CM) is 100 ms.
  IntervalTuner tuner;
  for (int fault = 0; fault < 200; ++fault) {
    for (int epoch = 0; epoch < 49; ++epoch) tuner.on_checkpoint(100ms);
    tuner.on_fault(50ms, 100ms);
  }
  EXPECT_NEAR(to_seconds(tuner.best(1ms)), 0.1, 0.003);
}

/// Only a signal to this thread: no page is really poisoned.
void raise_memory_error(int code, void* address) {
  siginfo_t info{};
  info.si_signo = SIGBUS;
  info.si_code = code;
  info.si_addr = address;
  ASSERT_EQ(::syscall(SYS_rt_tgsigqueueinfo, ::getpid(), ::gettid(), SIGBUS, &info), 0);
}

TEST(PoisonWatch, TakesTheHostsSigbus) {
  const auto system = hosts::open(hosts::Kind::direct);
  const auto vm = system->make_vm(kHugePageSize, 0);
  const ByteSpan ram = vm->memory();
  std::ranges::fill(ram, 1);
  PoisonWatch watch{*vm, ram};
  raise_memory_error(BUS_MCEERR_AO, &ram[kPageSize + 5]);
  EXPECT_EXIT(raise_memory_error(BUS_MCEERR_AR, ram.data()), testing::ExitedWithCode(123),
              "has no copy");
  watch.set_mirrored(true);
  raise_memory_error(BUS_MCEERR_AR, &ram[3 * kPageSize]);

  const std::vector<Poison> taken = watch.take();
  ASSERT_EQ(taken.size(), 2);
  EXPECT_EQ(std::pair(taken[0].page, taken[0].error), std::pair(1UL, MemoryError::action_optional));
  EXPECT_EQ(std::pair(taken[1].page, taken[1].error), std::pair(3UL, MemoryError::action_required));
  EXPECT_EQ(ram[3 * kPageSize], 0) << "it has new backing";
  EXPECT_FALSE(watch.pending());
}

}  // namespace
}  // namespace twinvm::ras
