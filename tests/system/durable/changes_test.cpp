#include <thread>

#include "support/events.h"
#include "system/durable/script.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class ChangedByOthers : public ScriptTest {
 protected:
  void expect_change(const std::string& name, const std::string& redirections = "") const {
    const auto before = tree_of(work_.path());
    expect_refusal(go_on({}, redirections), in_work(name) + " has been changed by someone else");
    EXPECT_EQ(tree_of(work_.path()), before);
  }
};

TEST_F(ChangedByOthers, AFileThatTheGuestReadAndClosed) {
  work_.write("data", "old");
  suspend(
      script("open F, 'data'; <F>; close F; stop; open F, 'data'; print <F>", "", {"--overlay"}));
  shell("cp -p data was; printf new >data; touch -r was data");
  expect_change("data");
  shell("rm data");
  expect_change("data");
  shell("printf old >data");
  EXPECT_EQ(go_on().out, "old");
}

TEST_F(ChangedByOthers, FilesThatTheGuestWroteAndMovedBeforeAnEarlierResume) {
  suspend(
      script("mkdir 'd'; for (qw(a b)) { open F, '>', qq(d/$_); print F 1; close F }"
             "rename 'd', 'e'; stop; stop; print 'done'"));
  Running second{resume()};
  second.send("\n");
  suspend(second);
  shell("printf 2 >e/a; printf 2 >e/b");
  expect_refusal(go_on(), in_work("e/a") + ", " + in_work("e/b"));
  EXPECT_EQ(go_on({"--accept-changed", "e/"}).out, "done");
}

TEST_F(ChangedByOthers, AnOutputThatTheGuestClosedAndTheShellEmptied) {
  suspend(script("print 'result'; close STDOUT; stop", ">out"));
  expect_refusal(go_on({}, ">out"), in_work("out") + " has been changed");
}

TEST_F(ChangedByOthers, TheMiddleOfAnOutput) {
  suspend(script("print 'x' x 20000; stop", ">out"));
  shell("printf y | dd of=out bs=1 seek=10000 conv=notrunc status=none");
  expect_change("out", ">>out");
}

constexpr const char* kAppender =
    "open F, '>>log'; for (1 .. 3) { syswrite F, qq($_\\n); stop } print 'done'";

TEST_F(ChangedByOthers, AFileRightAfterTheGuestsLastWrite) {
  Running running{script(kAppender)};
  save_and_run_on(running);
  kill(running);
  shell("echo other >>log");
  expect_change("log");
}

TEST_F(ChangedByOthers, AFileBetweenTwoWritesOfTheGuests) {
  Running running{script(kAppender)};
  save_and_run_on(running);
  shell("echo other >>log");
  run_on(running);
  kill(running);
  expect_change("log");
  EXPECT_EQ(go_on({"--accept-changed", "log"}).out, "done");
  EXPECT_EQ(work_.read("log"), "1\n2\n3\n");
}

TEST_F(ChangedByOthers, DoesNotMatterBeforeTheCheckpointNorIsACopyAChange) {
  Running running{script(kAppender)};
  ASSERT_TRUE(running.await_error("ready\n"));
  shell("echo other >>log");
  ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  run_on(running);
  kill(running);
  shell("cp -p log copy; mv copy log");
  EXPECT_EQ(go_on().out, "done");
  EXPECT_EQ(work_.read("log"), "1\nother\n2\n3\n");
}

using Requeued = ScriptTest;

TEST_F(Requeued, KeepsItsEventsAndItsCountsOfErrors) {
  Running running{script("stop; stop; stop", "", {"--mode", "performance"})};
  ASSERT_TRUE(running.await_error("ready\n"));
  ASSERT_EQ(ctl({"inject", "error=corrected,phys=0x1000"}).status, 0);
  ASSERT_TRUE(await_events(scratch_ / "events", {{"event", "error"}}));
  running.send("\n");
  suspend(running);
  const Report before = report();
  const std::string events = scratch_.read("events");
  ASSERT_GT(before.count("errors/corrected"), 0) << before;

  expect_refusal(go_on({"--cpus", "3"}), "keeps its");
  EXPECT_EQ(go_on().status, 0);
  for (const char* field :
       {"faults_injected", "rollbacks", "errors/corrected", "errors/recoverable"}) {
    EXPECT_EQ(report().count(field), before.count(field)) << field;
  }
  EXPECT_THAT(scratch_.read("events"), testing::StartsWith(events));
}

TEST_F(Requeued, ByTheDocumentedRecipeStartsAfreshUntilThereIsACheckpoint) {
  const Bytes page = read_file(source_path("docs/checkpoints.md"));
  std::string recipe{
      text_of(page).substr(text_of(page).find("```\n", text_of(page).find("requeued")) + 4)};
  recipe.resize(recipe.find("```"));
  const std::string path = std::filesystem::path{twinvm_binary()}.parent_path();
  const Command batch{.arguments = {"sh", "-c", "PATH=" + path + ":$PATH\n" + recipe},
                      .directory = work_.path()};

  EXPECT_EQ(run(batch).status, 127);
  EXPECT_FALSE(std::filesystem::exists(in_work("saves")));
  shell("mkdir saves; cp " + guest_program("count_keys") + " solver");
  {
    Running first{batch};
    first.send("\n");
    ASSERT_TRUE(first.flush());
    for (const Instant limit = Clock::now() + 60s; work_.read("out").empty();) {
      ASSERT_LT(Clock::now(), limit);
      std::this_thread::sleep_for(2ms);
    }
    first.signal(SIGTERM);
    ASSERT_EQ(first.wait().status, 128 + SIGTERM);
  }
  Command again = batch;
  again.input = "\n";
  EXPECT_EQ(run(again).status, 0);
  EXPECT_EQ(work_.read("out"), "1\n2\n");
}

TEST_F(Requeued, AfterAKillBeforeTheFirstCheckpointFindsNoFolderInItsWay) {
  suspend(script("stop"));
  for (const auto& path : checkpoints()) std::filesystem::remove(path);
  expect_refusal(go_on(), "start the guest afresh");
  EXPECT_FALSE(std::filesystem::exists(saves()));
}

}  // namespace
}  // namespace twinvm::test
