// Builds, and archives of many files.

#include <fstream>

#include "support/eventually.h"
#include "system/tree/settings.h"

namespace twinvm::test {
namespace {

using Builds = InEachSetting;
IN_EACH_SETTING(Builds);

TEST_P(Builds, OfAFewFilesGiveTheSameObjects) {
  expect_native(bash("make -s -j4 -f /dev/null CFLAGS=-O1 VPATH=" + source_path("guest/tests") +
                     " loops.o startup.o victim.o && md5sum *.o"),
                "cc1");
}

/// libiberty, from Debian's binutils-source.
class LongBuilds : public InEachSetting {
 protected:
  void SetUp() override {
    const Outcome unpacked =
        run(in_work("tar xf /usr/src/binutils/binutils-*.tar.xz --strip-components=1 --wildcards "
                    "--no-wildcards-match-slash '*/libiberty' '*/include' '*/config*' '*/*-sh' "
                    "'*/move-if-change' '*/mkinstalldirs'"));
    ASSERT_EQ(unpacked.status, 0) << unpacked;
  }

  Command in_work(const std::string& script) const {
    Command command = bash(script);
    command.directory = scratch_.path();
    return command;
  }

  static constexpr const char* kMake =
      "make -s -j4 -C libiberty >/dev/null 2>&1 && md5sum libiberty/*.[oa]";
};
IN_EACH_SETTING(LongBuilds);

TEST_P(LongBuilds, OfARealProjectGiveTheSameObjects) {
  const Outcome native = run(in_work(std::string{"(cd libiberty && ./configure -q) && "} + kMake +
                                     " && make -s -C libiberty mostlyclean"));
  ASSERT_EQ(native.status, 0) << native;
  EXPECT_EQ(exec(in_work(kMake), "cc1").out, native.out);
}

TEST_P(LongBuilds, ThatAreKilledAreResumed) {
  const Outcome native = run(in_work(std::string{"(cd libiberty && ./configure -q) && "} + kMake +
                                     " && make -s -C libiberty mostlyclean"));
  ASSERT_EQ(native.status, 0) << native;
  const std::string saves = run_.scratch() / "saves";
  Arguments first = options("cc1");
  first.insert(first.end(), {"--checkpoint-dir", saves, "--save-every", "500ms"});
  Running& killed = run_.start(in_work(kMake), first);
  ASSERT_TRUE(
      eventually([&] { return std::filesystem::exists(scratch_ / "libiberty/hashtab.o"); }, 5min));
  killed.signal(SIGKILL);
  ASSERT_EQ(killed.wait().status, 128 + SIGKILL);

  const Outcome resumed = run({.arguments = {twinvm_binary(), "resume", saves}, .timeout = 15min});
  EXPECT_EQ(resumed.status, 0) << resumed;
  EXPECT_EQ(resumed.out, native.out);
}

using LongArchives = InEachSetting;
IN_EACH_SETTING(LongArchives);

TEST_P(LongArchives, OfFiftyThousandFilesAreTheSame) {
  for (int file = 0; file < 50'000; ++file) {
    const std::string folder = scratch_ / std::to_string(file / 200);
    std::filesystem::create_directory(folder);
    std::ofstream{folder + '/' + std::to_string(file)} << wordy_text(file % 700, file);
  }
  expect_native(
      bash("set -o pipefail; tar c -C " + scratch_.path().string() + " . | xz -1 | md5sum"), "xz");
}

}  // namespace
}  // namespace twinvm::test
