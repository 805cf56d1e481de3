// The processor that a program sees, and its own code as it sees that.

#include <gmock/gmock.h>

#include <csignal>

#include "backends/hosts/hosts.h"
#include "backends/nested/host.h"
#include "support/experiment.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

cpu::Cpuid offered_processor() {
  const auto system = hosts::open(hosts::choose(hosts::Kind::automatic, hosts::Need::program));
  system->choose(cpu::Level::host, false);
  return system->cpuid();
}

#define REQUIRE_AVX512() \
  if (!__builtin_cpu_supports("avx512bw")) GTEST_SKIP() << "this processor has no AVX-512"

Command processor_scenario(const std::string& name) { return {{guest_program("processor"), name}}; }

/// Returns once the guest is past libc's start-up, which would overwrite a flip in its registers.
Running& start_looping(Experiment& experiment, const std::string& kind, const Arguments& options) {
  Running& guest = experiment.start({{guest_program("loops"), kind, "0", "announce"}}, options);
  EXPECT_TRUE(guest.await("looping\n"));
  return guest;
}

using ProcessProcessor = InEachMode;
IN_EACH_MODE(ProcessProcessor);

TEST_P(ProcessProcessor, IsTheHosts) {
  expect_native(processor_scenario("features"));
  expect_native(processor_scenario("description"));
}

TEST_P(ProcessProcessor, PassesOverPrefixesOfCpuidAndRdtsc) {
  expect_native(processor_scenario("prefixed"));
}

TEST_P(ProcessProcessor, HidesTheLazyFormsOfXsave) {
  EXPECT_EQ(exec(processor_scenario("lazy_saves")).out, "ask(0xd, 1).eax = 0 \ndone\n");
}

TEST_P(ProcessProcessor, HasOneNumberHoweverItIsAsked) {
  EXPECT_EQ(exec(processor_scenario("identity"), {"--cpus", "3"}), (Outcome{0, "done\n", ""}));
}

TEST_P(ProcessProcessor, KeepsAvx512RegistersOverSignalsSwitchesAndXsave) {
  REQUIRE_AVX512();
  for (const char* name : {"wide_signal", "wide_threads", "wide_xsave", "wide_then_unstable"}) {
    expect_native(processor_scenario(name));
  }
}

TEST_P(ProcessProcessor, RunsUnstableInstructionsThatAreAddedToCodeThatHasRun) {
  const Outcome outcome = exec(scenario("own_code", "append"));
  EXPECT_EQ(outcome.out, "before < stamp && stamp < __rdtsc() = 1 \ndone\n") << outcome;
}

TEST_P(ProcessProcessor, ShowsAProgramItsOwnCode) {
  const cpu::Intercepts intercepts = offered_processor().intercepts;
  if (!intercepts.cpuid || !intercepts.rdtsc)
    GTEST_SKIP() << "this host needs CPUID or RDTSC rewritten";
  // A checkpoint within the sum would cost a rollback.
  expect_native(scenario("own_code", "checksum"), 0, {"--interval", "1h"});
}

TEST_P(ProcessProcessor, StoresX87StateFromATrapAsTheInstructionWould) {
  if (nested::inside()) GTEST_SKIP() << "QEMU does not store what a real processor does";
  EXPECT_EQ(exec(scenario("x87_state", "traps")), run(scenario("x87_state", "stores")));
}

TEST(EngineOwnCode, NeverShowsAProbeToALoopThatReadsItself) {
  const Command command{{guest_program("own_code"), "watch_loop"}};
  for (const char* interval : {"2ms", "auto"}) {
    Experiment experiment;
    EXPECT_TRUE(same_outcome(run(command), experiment.run(command, {"--interval", interval})));
    EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
  }
}

TEST(EngineOwnCode, ATableAmongTheCodeDoesNotKeepTheFollowerBehind) {
  const Command command{{guest_program("own_code"), "read_table"}};
  Experiment experiment;
  EXPECT_TRUE(same_outcome(run(command), experiment.run(command)));
  EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
  EXPECT_GT(experiment.report().count("waypoints"), 0);
}

TEST(EngineOwnCode, ALeaderThatWasStoppedBeforeItRanIsFound) {
  const Command command{.arguments = {guest_program("own_code"), "read_between_calls"},
                        .environment = {{"ROUNDS", scaled(3000)}}};
  // Only a crowded host keeps a leader from running for so long.
  std::array<Experiment, 4> crowd;
  std::vector<Running*> guests;
  guests.reserve(crowd.size());
  for (Experiment& experiment : crowd) {
    guests.push_back(&experiment.start(command, {"--interval", "1ms"}));
  }
  for (Running* guest : guests) EXPECT_EQ(guest->finish().out, "done\n");
  for (const Experiment& experiment : crowd) {
    EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
  }
}

TEST(EngineX87, ALoopThatStoresItsEnvironmentStopsDiverging) {
  const Command command{.arguments = {guest_program("x87_state"), "busy"},
                        .environment = {{"ROUNDS", scaled(600)}}};
  Experiment experiment;
  EXPECT_TRUE(same_outcome(run(command), experiment.run(command, {"--interval", "10ms"})));
  // Under emulation it ends within its first epoch, so the traps must go into the replay.
  EXPECT_LE(experiment.report().count("divergences"), nested::inside() ? 30 : 4)
      << experiment.events();
}

TEST(EngineAvx512, LoopsThatCountInItsRegistersGetCheckpoints) {
  REQUIRE_AVX512();
  Experiment experiment;
  EXPECT_EQ(experiment.run(processor_scenario("wide_loops"), {"--interval", "1ms"}).out, "done\n");
  EXPECT_GE(experiment.report().count("rendezvous"), 1) << experiment.report();
  EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
}

TEST(EngineAvx512, AFlipInEachKindOfItsRegistersIsRecovered) {
  REQUIRE_AVX512();
  Experiment experiment;
  Running& guest = start_looping(experiment, "memory", {"--interval", "10ms"});
  for (const char* spec :
       {"reg=zmm14,bit=500", "reg=ZMM30,bit=3,replica=follower", "reg=k6,bit=63"}) {
    const std::int64_t before = experiment.status().count("rollbacks");
    experiment.inject(spec);
    ASSERT_EQ(experiment.ctl({"checkpoint"}).status, 0);
    EXPECT_GT(experiment.status().count("rollbacks"), before) << spec;
  }
  guest.signal(SIGTERM);
  EXPECT_EQ(guest.wait().status, 128 + SIGTERM);
}

TEST(ProcessorCore, HoldsTheAvx512Registers) {
  REQUIRE_AVX512();
  Experiment experiment;
  Running& guest = start_looping(experiment, "forever",
                                 {"--mode", "performance", "--overlay", "--core", "core"});
  for (const char* spec : {"reg=zmm14,bit=449", "reg=zmm31,bit=450", "reg=k7,bit=3"})
    experiment.inject(spec);
  experiment.ctl({"inject", "mem=main,error=fatal"});
  ASSERT_EQ(guest.wait().status, 123);
  const Outcome gdb = run({{"gdb", "-nx", "-batch", "-ex", "print $zmm14.v8_int64[7]", "-ex",
                            "print $zmm31.v8_int64[7]", "-ex", "print $k7", guest_program("loops"),
                            experiment.scratch() / "core"}});
  EXPECT_THAT(gdb.out, HasSubstr("$1 = 2\n$2 = 4\n$3 = 8\n")) << gdb;
}

TEST(ProcessorLevel, HasJustItsFeatures) {
  const auto features = [](const std::string& level) {
    return run(under_exec(processor_scenario("features"), {"--cpu", level}));
  };
  EXPECT_EQ(features("x86-64-v2").out, "sse4.2\ndone\n");
  const Outcome v3 = features("X86-64-V3");
  if (__builtin_cpu_supports("avx2")) {
    EXPECT_EQ(v3.out, "sse4.2\navx\navx2\nfma\ndone\n");
  }
  const Outcome v4 = features("x86-64-v4");
  if (__builtin_cpu_supports("avx512vl")) {
    EXPECT_EQ(v4.out,
              "sse4.2\navx\navx2\nfma\navx512f\navx512bw\navx512cd\navx512dq\navx512vl\ndone\n");
  } else {
    EXPECT_EQ(v4.status, 125);
    EXPECT_THAT(v4.err, HasSubstr("it lacks"));
  }
  EXPECT_THAT(features("v5").err, HasSubstr("x86-64-v2, x86-64-v3, x86-64-v4, host"));
}

TEST(ProcessorLevel, HasNoRegistersOfAHigherOneToHit) {
  const Outcome outcome =
      run(under_exec({{"true"}}, {"--cpu", "x86-64-v2", "--inject", "reg=ymm0"}));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("has no ymm0"));
}

TEST(ProcessorLevel, IsKeptByAResumedGuest) {
  const Scratch scratch;
  const std::string script =
      "echo ready; read line; exec " + guest_program("processor") + " features";
  Running first{under_exec({{"sh", "-c", script}},
                           {"--cpu", "x86-64-v2", "--checkpoint-dir", scratch / "saves"})};
  ASSERT_TRUE(first.await("ready\n")) << first.err();
  first.signal(SIGTERM);
  first.wait();
  EXPECT_THAT(run({{twinvm_binary(), "resume", "--cpu", "host", scratch / "saves"}}).err,
              HasSubstr("--cpu"));
  const Outcome resumed = run({{twinvm_binary(), "resume", scratch / "saves"}, "\n"});
  EXPECT_EQ(resumed.out, "sse4.2\ndone\n") << resumed;
}

using LongNumpy = InEachMode;
IN_EACH_MODE(LongNumpy);

TEST_P(LongNumpy, GivesTheBitsOfTheNativeRun) {
  expect_native({{"/usr/bin/python3", "-c",
                  "import hashlib, numpy\n"
                  "for kind in 'fd':\n"
                  "  x = numpy.linspace(0.001, 80, 200000, dtype=kind)\n"
                  "  for f in numpy.exp, numpy.log, numpy.sin:\n"
                  "    print(hashlib.sha256(f(x).tobytes()).hexdigest())"}});
}

}  // namespace
}  // namespace twinvm::test
