// TwinVM started and driven as libvirt does it, with bare-metal guests.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <csignal>
#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/loopback.h"
#include "support/product.h"
#include "support/scratch.h"
#include "tools/control/client.h"
#include "tools/control/socket.h"

namespace twinvm::test {
namespace {

using control::Json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Emulator : public testing::Test {
 protected:
  Command command(const std::string& guest, const Arguments& more) const {
    Arguments words{twinvm_binary(),
                    "-S",
                    "-machine",
                    "microvm",
                    "-m",
                    "16",
                    "-kernel",
                    guest_program("bare_" + guest),
                    "-chardev",
                    "pty,id=line",
                    "-device",
                    "isa-serial,chardev=line",
                    "-no-shutdown"};
    words.insert(words.end(), more.begin(), more.end());
    return {.arguments = words, .timeout = 10min};
  }

  void start(const std::string& guest, Arguments more = {}) {
    control::ListeningSocket socket{scratch_ / "monitor"};
    const Fd listener = socket.take();
    checked(::fcntl(listener.get(), F_SETFD, 0), "fcntl");
    more.insert(more.end(),
                {"-chardev", fmt::format("socket,id=m,fd={},server=on,wait=off", listener.get()),
                 "-mon", "chardev=m,mode=control"});
    process_.emplace(command(guest, more));
    monitor_.emplace(scratch_ / "monitor");
    events_.clear();
    monitor_->on_event = [this](const Json& event) { events_.push_back(event["event"]); };
    const std::string pty = execute("query-chardev")[0]["filename"];
    console_ = open_file(pty.substr(std::strlen("pty:")), O_RDWR | O_NOCTTY);
  }

  Json execute(const std::string& name, const Json& arguments = Json::object(), const Fd& fd = {}) {
    return monitor_->execute(name, arguments, fd);
  }

  /// Asks until a field of the answer is no longer `passing`, and returns it.
  std::string after(const std::string& query, const char* field, std::string_view passing) {
    for (const Instant limit = Clock::now() + 2min;; std::this_thread::sleep_for(20ms)) {
      std::string value = execute(query)[field];
      if (value != passing || Clock::now() > limit) return value;
    }
  }

  std::string how_it_ended() { return after("query-status", "status", "running"); }
  std::string how_it_migrated() { return after("query-migrate", "status", "active"); }
  std::string next_mode() { return after("query-statistics", "mode", "reliable"); }

  void type(std::string_view text) { write_all(console_.get(), bytes_of_text(text), "the pty"); }

  std::string printed(std::string_view end) {
    std::string text;
    for (std::string more; !text.ends_with(end) && !(more = receive(console_)).empty();) {
      text += more;
    }
    return text;
  }

  std::string save_to(Fd stream) {
    execute("getfd", {{"fdname", "migrate"}}, stream);
    stream = {};
    execute("migrate", {{"uri", "fd:migrate"}, {"detach", true}});
    return how_it_migrated();
  }

  void restore(const std::string& state, Arguments more) {
    // libvirt's own header comes first.
    const Fd file = open_file(scratch_.write("saved", "header" + state), O_RDONLY);
    ::lseek(file.get(), std::strlen("header"), SEEK_SET);
    checked(::fcntl(file.get(), F_SETFD, 0), "fcntl");
    more.insert(more.end(), {"-incoming", "defer"});
    start("echo", more);
    EXPECT_THROW(execute("cont"), Error);
    execute("migrate-incoming", {{"uri", fmt::format("fd:{}", file.get())}});
  }

  void save_and_restore(const Arguments& options) {
    start("echo", options);
    execute("cont");
    ASSERT_EQ(printed("\n"), "ready\n");
    execute("set-mode", {{"mode", "performance"}});
    execute("stop");
    EXPECT_EQ(save_to(open_file("/dev/full", O_WRONLY)), "failed");

    Pipe pipe;
    auto saving = std::async(std::launch::async, [&] {
      std::string all;
      for (std::string part; !(part = receive(pipe.reader)).empty();) all += part;
      return all;
    });
    ASSERT_EQ(save_to(std::move(pipe.writer)), "completed");
    const std::string state = saving.get();
    process_->signal(SIGTERM);
    EXPECT_EQ(process_->wait().status, 0);

    restore(state, options);
    ASSERT_EQ(how_it_migrated(), "completed");
    execute("cont");
    type("again.");
    EXPECT_EQ(printed("."), "again.");  // A guest that began afresh would say "ready".
    EXPECT_EQ(next_mode(), "performance");

    restore(state.substr(0, state.size() / 2), options);
    const Outcome truncated = process_->wait();
    EXPECT_EQ(truncated.status, status::kFailure);
    EXPECT_THAT(truncated.err, HasSubstr("cannot restore the guest"));
  }

  Scratch scratch_;
  std::optional<Running> process_;
  std::optional<control::Client> monitor_;
  Fd console_;
  Arguments events_;
};

using BootEmulator = Emulator;
using LongBootEmulator = Emulator;
using LongNestedEmulator = Emulator;

TEST_F(Emulator, AnswersAProbe) {
  Running probe{{{twinvm_binary(), "-S", "-machine", "none,accel=kvm:tcg", "-qmp",
                  "unix:" + scratch_ / "probe" + ",server=on,wait=off", "-pidfile",
                  scratch_ / "pid", "-daemonize"}}};
  ASSERT_EQ(probe.finish(), Outcome{});
  monitor_.emplace(scratch_ / "probe");
  EXPECT_EQ(execute("query-machines")[0]["name"], "microvm");
  EXPECT_EQ(::kill(std::stoi(scratch_.read("pid")), 0), 0);
  execute("quit");
  EXPECT_THROW(execute("query-target"), control::Client::HungUp);
}

TEST_F(Emulator, EndsWithTheCauseIfItCannotStart) {
  const std::initializer_list<std::pair<Arguments, const char*>> cases{
      {{"-vnc", ":0"}, "-vnc :0 is not supported"},
      {{"-kernel", scratch_ / "missing"}, "missing: No such file"},
      {{"--mode=fast"}, "'fast'"},
      {{"--mac", "52:54:00:12:34"}, "is not an address"},
      {{"--net", "tap=/dev/fd/99"}, "no such descriptor"},
      {{"-chardev", "socket,id=m,fd=99,server=on", "-mon", "m,mode=control"}, "99 is not open"}};
  for (const auto& [more, cause] : cases) {
    const Outcome outcome = run(command("echo", more));
    EXPECT_EQ(outcome.status, status::kFailure);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_F(Emulator, RefusesOnlyOnceLibvirtHasConnected) {
  control::ListeningSocket socket{scratch_ / "monitor"};
  Fd listener = socket.take();
  checked(::fcntl(listener.get(), F_SETFD, 0), "fcntl");
  process_.emplace(command(
      "echo", {"-chardev", fmt::format("socket,id=charmonitor,fd={},server=on", listener.get()),
               "-vnc", ":0"}));
  listener = {};
  std::this_thread::sleep_for(300ms);
  EXPECT_NO_THROW(control::connect_to(scratch_ / "monitor"));
  EXPECT_THAT(process_->wait().err, HasSubstr("-vnc :0 is not supported"));
}

TEST_F(LongBootEmulator, OutlivesItsGuestAndStartsItAgainInTheSameMode) {
  start("echo", {"--qmp", scratch_ / "second"});
  execute("cont");
  EXPECT_EQ(printed("\n"), "ready\n");
  EXPECT_THAT([&] { save_to(open_file("/dev/null", O_WRONLY)); },
              ThrowsMessage<Error>(HasSubstr("live migration is not supported")));
  EXPECT_EQ(run({{twinvm_binary(), "ctl", scratch_ / "second", "mode", "performance"}}).status, 0);
  type("\x01x.\x04");
  EXPECT_EQ(printed("."), "\x01x.");
  ASSERT_EQ(how_it_ended(), "shutdown");
  EXPECT_THROW(execute("cont"), Error);

  execute("system_reset");
  execute("cont");
  EXPECT_EQ(printed("\n"), "ready\n");
  EXPECT_EQ(next_mode(), "performance");
  std::erase(events_, "MODE_CHANGED");
  EXPECT_THAT(events_, ElementsAre("RESUME", "SHUTDOWN", "STOP", "RESET", "RESUME"));
  process_->signal(SIGTERM);
  EXPECT_EQ(process_->wait(), Outcome{});
}

TEST_F(BootEmulator, ReportsAPanic) {
  start("lifecycle", {"-append", "panic"});
  execute("cont");
  EXPECT_EQ(how_it_ended(), "guest-panicked");
  EXPECT_THAT(events_, ElementsAre("RESUME", "GUEST_PANICKED", "STOP"));
}

TEST_F(LongBootEmulator, TakesARebootForTheEndIfToldTo) {
  start("lifecycle", {"-append", "reboot", "-no-reboot"});
  execute("cont");
  EXPECT_EQ(how_it_ended(), "shutdown");
  EXPECT_EQ(printed("\n"), "boot 1\n");
  EXPECT_EQ(receive(console_, 0ms), "");
}

TEST_F(LongBootEmulator, DoesNotSaveWhatItCouldNotRestore) {
  start("echo", {"--record", scratch_ / "recording"});
  EXPECT_THAT([&] { save_to(open_file("/dev/null", O_WRONLY)); },
              ThrowsMessage<Error>(HasSubstr("--record cannot be saved")));
}

TEST_F(LongBootEmulator, NeitherLeaksTheGuestNorStartsItAgainWithoutItsWrites) {
  start("echo", {"--overlay", "--disk", scratch_.write("disk", std::string(512, 'd')), "-machine",
                 "microvm,dump-guest-core=off"});
  const Bytes filter = read_file(fmt::format("/proc/{}/coredump_filter", process_->pid()));
  EXPECT_EQ(text_of(filter), "00000000\n");
  execute("cont");
  EXPECT_EQ(printed("\n"), "ready\n");
  type("\x04");
  ASSERT_EQ(how_it_ended(), "shutdown");
  EXPECT_THAT([&] { execute("system_reset"); }, ThrowsMessage<Error>(HasSubstr("--overlay")));
}

TEST_F(LongBootEmulator, SavesAndRestores) { save_and_restore({}); }

TEST_F(LongNestedEmulator, SavesAndRestoresThroughDescriptorsFromOutside) {
  save_and_restore({"-accel", "tcg"});
}

}  // namespace
}  // namespace twinvm::test
