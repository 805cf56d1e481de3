// Random faults in real programs, judged by the native run.

#include <fmt/core.h>

#include <random>

#include "backends/nested/host.h"
#include "support/experiment.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

std::vector<Command> real_programs(std::uint64_t seed) {
  const std::string text = wordy_text(std::stoul(scaled(3 * kMiB)), seed);
  const std::string rounds = scaled(2'000'000);
  return {
      {{guest_program("victim")}, "work 9\nnap\nwork " + scaled(200'000) + "\nsave\nwork 9\n"},
      {{"gzip", "-9"}, text},
      {{"lua5.4", "-e", "x=1 for i=1," + rounds + "*9 do x=(x*31+i)%1000003 end print(x)"}},
      {{"xz", "-1", "-T1"}, text},
      {{"zstd", "-5", "--single-thread", "--no-asyncio"}, text},
      {{"sha256sum"}, text, {}, {}, 5ms, 64 * kKiB},
      {{"sort", "--parallel=1"}, text},
      {{guest_program("frequent_calls"), "mixture"}},
      {{guest_program("frequent_calls"), "clocks"}},
      {{"sqlite3", "db"},
       "create table t(a, b); with recursive n(i) as (select 1 union all select i+1 from n where "
       "i<" +
           rounds +
           "/20) insert into t select i, hex(i*i) from n; create index x on t(b);"
           "update t set b=a where a%3=0; select count(distinct b) from t; pragma "
           "integrity_check;"},
      {{"/usr/bin/python3", "-Sc",
        "import hashlib,json\nopen('f','w').write(json.dumps([i*i for i in range(" + rounds +
            "//4)]))\nprint(hashlib.sha256(open('f','rb').read()).hexdigest())"}},
  };
}

/// What a program wrote into its directory.
std::string files_in(const Scratch& scratch) {
  std::string all;
  for (const char* name : {"saved-a", "db", "f"}) {
    if (std::filesystem::exists(scratch / name)) all += name + scratch.read(name);
  }
  return all;
}

/// Runs the programs in turn until each has run, and faults have caused that many divergences.
void soak(const char* rate, std::int64_t divergences, std::size_t programs,
          std::int64_t least_faults = 0) {
  std::mt19937_64 random{seed()};
  std::vector<Command> commands = real_programs(random());
  commands.resize(std::min(commands.size(), programs));
  std::vector<std::pair<Outcome, std::string>> expected;
  for (Command command : commands) {
    const Scratch scratch;
    command.directory = scratch.path();
    const Outcome outcome = run(command);
    expected.emplace_back(outcome, files_in(scratch));
  }

  std::int64_t faults = 0;
  std::int64_t rollbacks = 0;
  for (std::size_t turn = 0;
       turn < commands.size() || rollbacks < divergences || faults < least_faults; ++turn) {
    const std::size_t i = turn % commands.size();
    const std::string run_seed = std::to_string(random());
    Experiment experiment;
    Arguments options{"--fault-rate", rate, "--seed", run_seed};
    if (turn % 4 == 3) options.insert(options.end(), {"--without", "all"});
    const Outcome outcome = experiment.run(commands[i], options);
    SCOPED_TRACE(fmt::format("{} with {}", commands[i].arguments[0], fmt::join(options, " ")));
    ASSERT_TRUE(same_outcome(expected[i].first, outcome));
    ASSERT_TRUE(files_in(experiment.scratch()) == expected[i].second);
    faults += experiment.report().count("faults_injected");
    rollbacks += experiment.report().count("rollbacks");
  }
  fmt::print("{} faults, {} rollbacks, no wrong byte\n", faults, rollbacks);
}

TEST(EngineSoak, Briefly) { soak(nested::inside() ? "5" : "40", nested::inside() ? 3 : 10, 2); }

TEST(LongSoak, EveryProgramAtTwentyFaultsASecond) { soak("20", 20, SIZE_MAX); }

TEST(LongSoak, TenThousandFaults) { soak("60", 2000, SIZE_MAX, 10'000); }

TEST(EngineSoak, ASlowPipeLosesNoInputAndRepeatsNoOutput) {
  const std::string text = wordy_text(64 * kKiB, seed());
  Experiment experiment;
  const Outcome outcome = experiment.run(
      {{"cat", "-n"}, text, {}, {}, 15ms, 1000},
      {"--fault-rate", nested::inside() ? "15" : "60", "--seed", std::to_string(seed())});
  EXPECT_TRUE(same_outcome(run({{"cat", "-n"}, text}), outcome));
  EXPECT_GE(experiment.report().count("rollbacks"), 1);
}

TEST(Soak, TheSameRainRuinsPerformanceMode) {
  const Command command{{"gzip", "-9"}, wordy_text(3 * kMiB, 1)};
  const Outcome native = run(command);
  bool ruined = false;
  for (int seed = 1; seed <= 40 && !ruined; ++seed) {
    // A flip may also make it loop, so it is given a limit of its own.
    Command faulty = under_exec(
        command, {"--mode", "performance", "--fault-rate", "20", "--seed", std::to_string(seed)});
    faulty.arguments.insert(faulty.arguments.begin(), {"timeout", "-s", "KILL", "10"});
    ruined = !same_outcome(native, run(faulty));
  }
  EXPECT_TRUE(ruined);
}

}  // namespace
}  // namespace twinvm::test
