// CPython's own tests of the calls that TwinVM serves.

#include <future>
#include <iostream>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "system/tree/settings.h"

namespace twinvm::test {
namespace {

/// Adds the name of each case that passes to the file `passed`.
constexpr const char* kDriver = R"(
import sys, unittest
class Result(unittest.TextTestResult):
    def addSuccess(self, case):
        with open(passed, 'a') as file: print(case.id(), file=file)
if __name__ == '__main__':
    import os.path, test.support
    passed = os.path.abspath('passed')
    test.support.use_resources, test.support.verbose = [], 0
    cases = unittest.defaultTestLoader.loadTestsFromName('test.test_' + sys.argv[1])
    unittest.TextTestRunner(resultclass=Result).run(cases)
)";

const Arguments kSuites{"os",        "subprocess",           "signal",  "socket", "select", "mmap",
                        "threading", "multiprocessing_fork", "asyncio", "pty"};

/// It never runs as root, for whom the suites would also try the host's devices.
Command suite(const Scratch& folder, const std::string& name) {
  std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
  Command command{.arguments = {"/usr/bin/python3", folder.write("driver.py", kDriver), name},
                  .directory = folder.path(),
                  .timeout = 30min};
  if (::geteuid() == 0)
    command.arguments.insert(command.arguments.begin(), {"runuser", "-u", "nobody", "--"});
  return command;
}

std::set<std::string> passed_in(const Scratch& folder) {
  std::istringstream lines{folder.read("passed")};
  return {std::istream_iterator<std::string>{lines}, {}};
}

/// The cases that pass natively.
const std::set<std::string>& native_cases() {
  static const std::set<std::string> kCases = [] {
    const Scratch folder;
    for (const std::string& name : kSuites) run(suite(folder, name));
    return passed_in(folder);
  }();
  return kCases;
}

using LongCPython = InEachSetting;
IN_EACH_SETTING(LongCPython);

TEST_P(LongCPython, PassesItsOwnTests) {
  auto native = std::async(std::launch::async, native_cases);
  for (const std::string& name : kSuites) {
    const Outcome outcome = exec(suite(scratch_, name), "python3");
    EXPECT_EQ(outcome.status, 0) << name << outcome;
  }
  const std::set<std::string> wanted = native.get();
  Arguments missing;
  std::ranges::set_difference(wanted, passed_in(scratch_), std::back_inserter(missing));
  std::cout << fmt::format("{} of {} cases pass only natively:\n{}\n", missing.size(),
                           wanted.size(), fmt::join(missing, "\n"));
  EXPECT_GT(wanted.size(), 3000);
  EXPECT_LE(missing.size(), wanted.size() / 50);
}

}  // namespace
}  // namespace twinvm::test
