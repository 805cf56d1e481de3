// Who gets in at --gdb PORT.

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "support/loopback.h"
#include "support/product.h"
#include "tools/gdb/packet.h"

namespace twinvm::test {
namespace {

void expect_only_our_user_at_the_port(const std::string& host) {
  if (::geteuid() != 0) GTEST_SKIP() << "it takes root to be another user";
  const std::uint16_t port = free_port();
  const std::string address = "127.0.0.1:" + std::to_string(port);
  Running guest{under_exec({{"echo", "ran"}}, {"--host", host, "--gdb", address})};
  ASSERT_TRUE(guest.await_error("waiting for gdb")) << guest.err();

  const auto as_nobody = [&](const std::string& script) {
    return run(
        {.arguments = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "bash", "-c",
                       "exec 3<>/dev/tcp/127.0.0.1/$0; " + script, std::to_string(port)},
         .directory = "/"});
  };
  EXPECT_EQ(as_nobody("printf '$g#67' >&3; head -c 1 <&3").out, "");
  ASSERT_TRUE(guest.await_error("refused a connection to gdb's port from user 65534"));
  // One that has hung up by the time that it is looked at must not pass for root.
  guest.signal(SIGSTOP);
  EXPECT_EQ(as_nobody("printf '$k#6b' >&3").status, 0);
  guest.signal(SIGCONT);

  const Fd ours = connect_loopback(port);
  write_all(ours.get(), bytes_of_text(gdb::frame("D")), "detach");
  const Outcome outcome = guest.finish();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "ran\n");
}

TEST(DebuggerPort, AdmitsOnlyOurOwnUser) { expect_only_our_user_at_the_port("auto"); }

TEST(LongNestedDebuggerPort, AdmitsOnlyOurOwnUser) { expect_only_our_user_at_the_port("nested"); }

}  // namespace
}  // namespace twinvm::test
