// What a program could notice of the back end under it.

#include <csignal>

#include "backends/nested/host.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

class ProcessOnBackEnd : public InEachMode {
 protected:
  Command mappings(const std::string& name, std::size_t count, std::size_t stride) const {
    Command command = scenario("many_mappings", name);
    command.environment = {{"SIZE", std::to_string(count * stride)},
                           {"STRIDE", std::to_string(stride)}};
    return command;
  }
};
IN_EACH_MODE(ProcessOnBackEnd);

TEST_P(ProcessOnBackEnd, HasTheVectorRegistersOfItsOwnProcessor) {
  EXPECT_EQ(exec(scenario("odd_exits", "components")).out, "enabled == offered = 1 \ndone\n");
}

TEST_P(ProcessOnBackEnd, KeepsEveryFlagOverAnExit) {
  expect_native(scenario("odd_exits", "id_flag"));
}

TEST_P(ProcessOnBackEnd, HasNoneOfTheHostsVsyscallPage) {
  EXPECT_EQ(exec(scenario("odd_exits", "vsyscall")).status, 128 + SIGSEGV);
}

TEST_P(ProcessOnBackEnd, GetsSigbusWhereItDoesNatively) {
  if (nested::inside()) GTEST_SKIP() << "QEMU raises other exceptions than a real processor";
  for (const char* name : {"wild_stack", "wild_frame", "misaligned"}) {
    ASSERT_EQ(run(scenario("odd_exits", name)).status, 128 + SIGBUS) << name;
    EXPECT_EQ(exec(scenario("odd_exits", name)).status, 128 + SIGBUS) << name;
  }
}

TEST_P(ProcessOnBackEnd, IsHeldToTheLimitOnProcessorTimeThatItInherits) {
  Command command = wrapped({{guest_program("loops"), "forever", "0"}});
  command.arguments.insert(command.arguments.begin(), {"prlimit", "--cpu=1:100", "--core=0"});
  EXPECT_EQ(run(command).status, 128 + SIGXCPU);
}

TEST_P(ProcessOnBackEnd, TouchesEightGibibytesSparsely) {
  expect_native(mappings("sparse", 8 * kKiB, kMiB), 0, {"--memory", "9G"});
}

TEST(DirectMappings, AreFaultedBackInWhenTheHostHasNoRoomForAll) {
  const auto touch = [](const char* name) {
    return Command{
        .arguments = {guest_program("many_mappings"), name},
        .environment = {{"SIZE", std::to_string(70'000 * 8 * kKiB)}, {"STRIDE", "8192"}}};
  };
  EXPECT_EQ(run(under_exec(touch("separate"), {"--host", "direct", "--mode", "performance"})),
            run(touch("sparse")));
}

using LongProcessOnBackEnd = ProcessOnBackEnd;
IN_EACH_MODE(LongProcessOnBackEnd);

TEST_P(LongProcessOnBackEnd, TouchesMorePlacesThanAProcessHasMappings) {
  expect_native(mappings("sparse", 128 * kKiB, 64 * kKiB), 0,
                {"--memory", "9G", "--interval", "20ms"});
}

TEST_P(LongProcessOnBackEnd, MakesFiftyThousandMappings) {
  expect_native(mappings("separate", 50'000, 8 * kKiB));
}

}  // namespace
}  // namespace twinvm::test
