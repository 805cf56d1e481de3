// A command in a guest, on a folder of the host's.

#include <gmock/gmock.h>

#include <csignal>

#include "support/disk.h"
#include "support/product.h"
#include "support/seed.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

class LongBootLinuxShare : public BootTest {
 protected:
  LongBootLinuxShare() {
    for (const std::string folder : {"native", "shared"}) {
      std::filesystem::create_directory(scratch_ / folder);
      scratch_.write(folder + "/in put", numbered_lines("", 1, 30'000));
    }
  }

  std::string files_in(const std::string& folder) const {
    return must_run({{"sh", "-c",
                      "find . -printf '%p %y %l\\n' | sort; find . -type f | sort | xargs -d '\\n' "
                      "stat -c '%a %h'; find . -type f -exec md5sum {} + | sort"},
                     "",
                     scratch_ / folder});
  }

  Outcome natively(const std::string& script) const {
    return run({{"busybox", "sh", "-c", script}, "", scratch_ / "native"});
  }
};

TEST_F(LongBootLinuxShare, AJobUnderFaultsGivesTheNativeFilesOutputAndStatus) {
  const std::string script =
      R"(umask 022; mkdir -p a/b; tr 1 x <'in put' >a/b/copy; mv a/b c; echo "it's" >>c/copy
      ln c/copy hard; ln -s c/copy soft; chmod 600 hard; exec 5<'in put'; rm 'in put'; rmdir a
      md5sum <&5; tail -n 2 soft; ls -1; exit 42)";
  const Outcome outcome =
      run(linux_image("cloud", {"--inject", "reg=rip,bit=40,at=500ms", "--fault-rate", "1",
                                "--seed", std::to_string(seed()), "--append", "pti=on", "--share",
                                scratch_ / "shared", "--", "sh", "-c", script}));
  const Outcome native = natively(script);
  EXPECT_EQ(outcome.status, 42) << outcome;
  EXPECT_EQ(outcome.out, native.out);
  EXPECT_EQ(files_in("shared"), files_in("native"));
  EXPECT_GE(report().count("rollbacks"), 1) << report();
}

TEST_F(LongBootLinuxShare, WritesAfterTheCheckpointAreUndoneAndMadeOnce) {
  const std::string script =
      "exec 5>>log; for i in 1 2 3; do echo $i >&5; mkdir $i; echo made $i; sleep 4; done";
  const std::string saves = scratch_ / "saves", socket = scratch_ / "qmp";
  Running first{
      linux_image("cloud", {"--checkpoint-dir", saves, "--save-every", "1h", "--qmp", socket,
                            "--share", scratch_ / "shared", "--", "sh", "-ec", script})};
  ASSERT_TRUE(first.await("made 1")) << first.err();
  must_run({{twinvm_binary(), "ctl", socket, "checkpoint"}});
  ASSERT_TRUE(first.await("made 3")) << first.err();
  first.signal(SIGKILL);
  first.wait();
  must_run({.arguments = {twinvm_binary(), "resume", saves}, .timeout = 10min});
  natively(script);
  EXPECT_EQ(files_in("shared"), files_in("native"));
}

TEST_F(LongBootLinuxShare, ACommandThatCannotStartOrNeverEndsIsNoSuccess) {
  const auto status_of = [&](const Arguments& command) {
    Arguments options{"--mode", "performance", "--share", scratch_ / "shared,ro", "--"};
    options.insert(options.end(), command.begin(), command.end());
    return run(linux_image("cloud", options)).status;
  };
  EXPECT_EQ(status_of({"absent"}), 127);
  EXPECT_EQ(status_of({"poweroff", "-f"}), 125);
  EXPECT_EQ(status_of({"rm", "in put"}), 1);
  EXPECT_EQ(files_in("shared"), files_in("native"));
}

TEST_F(LongBootLinuxShare, ASilentPipeIsNotTakenForEmptyInput) {
  Running guest{linux_image("cloud", {"--mode", "performance", "--", "cat"})};
  const Outcome outcome = guest.wait();
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_EQ(outcome.out, "cat: read error: Bad file descriptor\n");
}

}  // namespace
}  // namespace twinvm::test
