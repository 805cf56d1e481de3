// The Debian package, unpacked for an ordinary user who cannot see the checkout.

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "support/product.h"
#include "support/scratch.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class LongNestedPackage : public testing::Test {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "it takes root to hide the checkout and change the user";
    const Outcome made = run({{"sh", "-ec",
                               R"(cpack --config "$0/CPackConfig.cmake" -B .; dpkg-deb -x ./*.deb .
                                  cp "$1" kernel; chown -R nobody .)",
                               build_, guest_program("bare_lifecycle")},
                              "",
                              scratch_.path()});
    ASSERT_EQ(made.status, 0) << made;
  }

  Outcome as_user(const std::string& script) const {
    const char* enter = R"(mount -t tmpfs none "$0"; mount -t tmpfs none "$1" 2>/dev/null || true
        exec setpriv --reuid nobody --regid nogroup --clear-groups bash -ec "$2")";
    return run(
        {.arguments = {"unshare", "--mount", "sh", "-ec", enter, source_path(""), build_, script},
         .directory = scratch_.path(),
         .environment = {{"XDG_CACHE_HOME", scratch_ / "cache"},
                         {"PATH", scratch_ / "usr/bin:/usr/bin:/bin"}},
         .timeout = 10min});
  }

  std::string build_ = std::filesystem::path{twinvm_binary()}.parent_path();
  Scratch scratch_;
};

TEST_F(LongNestedPackage, WorksByItself) {
  const Outcome outcome = as_user(R"(
      echo program | twinvm exec -- cat
      echo kernel >initrd; twinvm boot --kernel kernel --initrd initrd </dev/null
      twinvm nested -- echo nested
      usr/share/twinvm/images/small small; ls small
      source usr/share/bash-completion/completions/twinvm
      COMP_WORDS=(twinvm boot --mode perf) COMP_CWORD=3; _twinvm twinvm; echo "${COMPREPLY[@]}")");
  EXPECT_EQ(outcome.out, "program\nkernel\nnested\ninitrd\nvmlinuz\nperformance\n") << outcome;
  EXPECT_THAT(scratch_.read("usr/share/man/man1/twinvm.1"), HasSubstr(R"(\-\-fault\-rate)"));
}

}  // namespace
}  // namespace twinvm::test
