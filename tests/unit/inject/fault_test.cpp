#include "tools/inject/fault.h"

#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "support/seed.h"

namespace twinvm::inject {
namespace {

Fault parse(std::string_view spec) {
  Random random;
  return parse_fault(spec, random);
}

TEST(FaultSpec, NamesARegister) {
  const Fault fault = parse("reg=RBX, bit = 7,at=150ms,replica=follower");
  EXPECT_EQ(name_of(fault.place), "rbx");
  EXPECT_EQ(fault.bit, 7);
  EXPECT_EQ(fault.at, 150ms);
  EXPECT_EQ(fault.copy, Copy::follower);
}

TEST(FaultSpec, NamesMemory) {
  EXPECT_EQ(name_of(parse("mem=table+8,bit=3").place), "table+8");
  EXPECT_EQ(name_of(parse("mem=0x1000+0x10").place), "0x1010");
  EXPECT_EQ(name_of(parse("pte=table").place), "pte of table+0");
  EXPECT_TRUE(std::get<Memory>(parse("mem=lib:environ").place).in_library);
  EXPECT_TRUE(parse("phys=4096,at=recovery").at_recovery);
}

TEST(FaultSpec, SaysWhatIsWrong) {
  for (const auto& [spec, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", "KEY=VALUE"},
           {"bit=1", "exactly one"},
           {"reg=rax,mem=x", "exactly one"},
           {"reg=rax,reg=rbx", "twice"},
           {"reg=rax,bat=1", "'bat'"},
           {"reg=rax,bit=64", "the most is 63"},
           {"reg=xmm0,bit=128", "the most is 127"},
           {"reg=rax,bit=60,bits=5", "the most is 4"},
           {"reg=rax,bits=0", "flips nothing"},
           {"reg=rflags,bit=9", "not a status flag"},
           {"reg=rax,at=5", "not a time"},
           {"reg=rax,replica=image", "takes mem"},
           {"mem=", "missing"},
           {"phys=table", "not a number"}}) {
    try {
      parse(spec);
      ADD_FAILURE() << spec;
    } catch (const Error& error) {
      EXPECT_NE(std::string_view{error.what()}.find(cause), std::string_view::npos) << error.what();
    }
  }
}

TEST(RandomFault, IsInMemoryHalfOfTheTimeAndReachesEveryRegister) {
  Random random{test::seed()};
  std::multiset<std::string> places;
  for (int i = 0; i < 10'000; ++i) places.insert(name_of(draw_fault(random).place));
  EXPECT_NEAR(places.count("memory"), 5000, 300);
  EXPECT_EQ(std::set(places.begin(), places.end()).size(), 1 + 18 + 16);
}

}  // namespace
}  // namespace twinvm::inject
