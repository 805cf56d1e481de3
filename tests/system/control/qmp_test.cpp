// The control socket, as clients that we did not write use it.

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <filesystem>

#include "support/experiment.h"
#include "tools/control/socket.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class Qmp : public testing::Test {
 protected:
  void SetUp() override {
    guest_ = &experiment_.start({{guest_program("victim")}}, {"--scrub-rate", "0"});
  }

  void expect_guest_undisturbed() {
    const Command command{{guest_program("victim")}, "work 9\n"};
    EXPECT_EQ(experiment_.status().text("status"), "running");
    guest_->send(command.input);
    EXPECT_EQ(guest_->finish(), run(command));
  }

  Experiment experiment_;
  Running* guest_ = nullptr;
};

TEST_F(Qmp, SocatHoldsTheSpecificationsExchanges) {
  Running socat{{{"socat", "-", "UNIX-CONNECT:" + experiment_.socket()}}};
  const auto exchange = [&](std::string_view request,
                            std::initializer_list<std::string_view> parts) {
    socat.send(request);
    for (const std::string_view part : parts) ASSERT_TRUE(socat.await(part)) << part << socat.out();
  };
  exchange("", {R"({"QMP":{"version":{"qemu":{)", "\"capabilities\":[]}}\r\n"});
  exchange(R"({ "execute": "stop" })", {R"("class":"CommandNotFound")"});
  exchange(R"({ "execute": "qmp_capabilities" })", {"{\"return\":{}}\r\n"});
  exchange(
      R"({ "execute": "stop", "id": "example" })",
      {R"({"timestamp":{"seconds":)", R"("event":"STOP"})", R"({"return":{},"id":"example"})"});
  exchange(R"({"execute":"query-status"})", {R"("running":false)", R"("status":"paused")"});
  exchange(R"({"execute":"cont"})", {R"("event":"RESUME")", R"({"return":{}})"});
  exchange(R"({ "execute": })",
           {R"({"error":{"class":"GenericError","desc":"JSON parse error"}})"});
  exchange(R"({'execute': 'query-status', 'id': 'é}"\'😀'})",
           {R"("status":"running"},"id":"\u00e9}\"'\ud83d\ude00"})"});
  exchange(R"({"execute":"query-version","arguments":{"é":1}})", {R"('\u00e9' is unexpected)"});
  exchange(R"({"execute":"query-commands"})", {R"({"name":"set-mode"})"});
  exchange(R"({"execute":"system_reset"})", {"only a booted guest"});
  exchange(R"({"execute":"inject-fault","arguments":{"spec":"mem=state,bit=1"}})",
           {"FAULT_INJECTED"});
  exchange(R"({"execute":"set-mode","arguments":{"mode":"performance"}})",
           {"DIVERGENCE", "RECOVERY", "MODE_CHANGED"});
  exchange(R"({"execute":"quit"})", {R"("event":"SHUTDOWN")", "host-qmp-quit"});
  EXPECT_EQ(guest_->wait().status, 0);
  EXPECT_FALSE(std::filesystem::exists(experiment_.socket()));
}

TEST_F(Qmp, OnlyTheOwnerMayConnect) {
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(experiment_.socket()).permissions(),
            perms::owner_read | perms::owner_write);
}

TEST_F(Qmp, ASecondGuestCannotTakeTheSocket) {
  const Outcome second = run(under_exec({{"true"}}, {"--qmp", experiment_.socket()}));
  EXPECT_EQ(second.status, 125);
  EXPECT_THAT(second.err, HasSubstr("another process is listening"));
  expect_guest_undisturbed();
}

TEST_F(Qmp, BadClientsAreDroppedAndTheGuestRunsOn) {
  // Each sends without ever reading, until it is dropped.
  const auto floods = [&](const std::string& first, const std::string& again) {
    const Fd socket = control::connect_to(experiment_.socket());
    ::send(socket.get(), first.data(), first.size(), MSG_NOSIGNAL);
    for (int i = 0; i < 200'000; ++i) {
      if (::send(socket.get(), again.data(), again.size(), MSG_NOSIGNAL) < 0) return true;
    }
    return false;
  };
  EXPECT_TRUE(floods(R"({"execute":")", std::string(1000, 'x')));
  EXPECT_TRUE(floods("", "[[[[[[[["));
  EXPECT_TRUE(floods(R"({"execute":"qmp_capabilities"})", R"({"execute":"query-commands"})"));

  const Fd silent = control::connect_to(experiment_.socket());
  const std::string cut_short = R"({"execute":"qmp_capabilities"}{"execute":"checkpoint"}{"exec)";
  ::send(control::connect_to(experiment_.socket()).get(), cut_short.data(), cut_short.size(), 0);
  expect_guest_undisturbed();
}

TEST_F(Qmp, APausedGuestStandsStill) {
  ASSERT_TRUE(guest_->await("ready\n"));
  ASSERT_EQ(experiment_.ctl({"pause"}).status, 0);
  guest_->send("save\n");
  ASSERT_TRUE(guest_->flush());
  EXPECT_EQ(experiment_.status().text("status"), "paused");
  EXPECT_FALSE(std::filesystem::exists(experiment_.scratch() / "saved-a"));
  ASSERT_EQ(experiment_.ctl({"resume"}).status, 0);
  EXPECT_TRUE(guest_->await("saved 12"));
}

TEST(QmpAtStart, AGuestThatWasNeverResumedEndsOnSigterm) {
  Experiment experiment;
  Running& guest = experiment.start({{"echo", "ran"}}, {"--paused"});
  ASSERT_EQ(experiment.ctl({"pause"}).status, 0);
  guest.signal(SIGTERM);
  EXPECT_EQ(guest.wait(), (Outcome{128 + SIGTERM, "", ""}));
}

TEST_F(Qmp, WatchShowsTheGuestUntilItEnds) {
  Running watch{
      {.arguments = {twinvm_binary(), "ctl", experiment_.socket(), "watch"}, .terminal = true}};
  EXPECT_TRUE(watch.await("reliable mode, running"));
  experiment_.ctl({"mode", "performance"});
  EXPECT_TRUE(watch.await("performance mode, running"));
  EXPECT_TRUE(watch.await("MODE_CHANGED"));
  experiment_.ctl({"powerdown"});
  EXPECT_EQ(guest_->wait().status, 128 + SIGTERM);
  EXPECT_EQ(watch.wait().status, 0);
}

TEST(NestedQmp, WorksFromOutside) {
  Experiment experiment;
  Running& guest = experiment.start({{guest_program("victim")}}, {"--host", "nested"});
  ASSERT_EQ(experiment.ctl({"mode", "performance"}).status, 0);
  EXPECT_EQ(experiment.status().text("host"), "nested");
  EXPECT_EQ(experiment.status().text("mode"), "performance");
  EXPECT_EQ(experiment.ctl({"quit"}).status, 0);
  EXPECT_EQ(guest.wait().status, 0);
}

}  // namespace
}  // namespace twinvm::test
