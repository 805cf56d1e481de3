// A booted guest on two taps of one bridge, as if on two hosts of one network.

#include "system/boot/boot.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sched.h>

#include "support/disk.h"
#include "support/eventually.h"
#include "system/standby/spare.h"

namespace twinvm::test {
namespace {

class LongBootLinuxStandby : public BootModeTest {
 protected:
  /// For a thread with a network namespace of its own.
  void keep_a_connection() const {
    must_run({.arguments = {"ip", "-batch", "-"},
              .input = "link set lo up\nlink add br0 address 02:00:00:00:00:01 type bridge\n"
                       "tuntap add tap0 mode tap\ntuntap add tap1 mode tap\n"
                       "link set tap0 master br0 up\nlink set tap1 master br0 up\n"
                       "address add 10.0.2.2/24 dev br0\nlink set br0 up\n"});
    const std::string disk = make_disk();
    Spare spare{scratch_ / "shared", {"--net", "tap=tap1"}};
    Running primary{linux_image("cloud", {"--shared", scratch_ / "shared", "--qmp",
                                          scratch_ / "qmp", "--mode", "performance", "--disk", disk,
                                          "--net", "tap=tap0", "--append", "job=/jobs/answer"})};
    ASSERT_TRUE(primary.await("listening")) << primary.out() << primary.err();
    must_run({{twinvm_binary(), "ctl", scratch_ / "qmp", "mode", GetParam()}});
    ASSERT_EQ(
        run({.arguments = {twinvm_binary(), "ctl", scratch_ / "qmp", "standby", spare.address()},
             .timeout = 10min})
            .status,
        0);

    Fd connection;
    ASSERT_TRUE(eventually(
        [&] {
          connection = Fd{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
          const sockaddr_in guest{AF_INET, htons(7), {::inet_addr("10.0.2.15")}};
          return ::connect(connection.get(), reinterpret_cast<const sockaddr*>(&guest),
                           sizeof guest) == 0;
        },
        60s, 200ms));

    std::string expected;
    std::string answers;
    for (int number = 1; number <= 60; ++number) {
      write_all(connection.get(), bytes_of_text(fmt::format("ask{}\n", number)), "the guest");
      expected += fmt::format("{0} ask{0}\n", number);
      // The client asks ahead, so that the primary dies with questions and answers under way.
      if (number == 33) primary.signal(SIGKILL);
      while (answers.size() <
             expected.size() - (number == 60 ? 0 : std::min<std::size_t>(expected.size(), 20))) {
        const std::string more = receive(connection, 5min);
        ASSERT_NE(more, "") << "at " << number << ": " << spare.running.finish();
        answers += more;
      }
    }
    write_all(connection.get(), bytes_of_text("end\n"), "the guest");
    EXPECT_EQ(answers + receive(connection), expected);

    const Outcome outcome = spare.running.wait();
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_TRUE(spare.took_over());
    EXPECT_EQ(spare.report().count("divergences"), 0);
    EXPECT_EQ(read_from_disk(disk, "answers"), expected);
    EXPECT_TRUE(disk_is_clean(disk));
  }
};

TEST_P(LongBootLinuxStandby, KeepsATcpConnectionAndItsDisk) {
  image_folder("cloud");
  std::thread{[this] {
    if (::access("/dev/net/tun", W_OK) != 0 || ::unshare(CLONE_NEWNET) != 0)
      GTEST_SKIP() << "needs /dev/net/tun and the right to make a network namespace";
    EXPECT_NO_THROW(keep_a_connection());
  }}.join();
}

INSTANTIATE_TEST_SUITE_P(, LongBootLinuxStandby, both_modes(), parameter_name);

}  // namespace
}  // namespace twinvm::test
