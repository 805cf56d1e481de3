// Debian's libvirt, with the example domain and a real Linux.

#include <gmock/gmock.h>
#include <termios.h>

#include <nlohmann/json.hpp>
#include <regex>

#include "backends/nested/image.h"
#include "base/error.h"
#include "base/units.h"
#include "support/disk.h"
#include "support/eventually.h"
#include "support/product.h"
#include "system/boot/boot.h"
#include "system/libvirt/daemon.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class LongNestedLibvirt : public BootTest {
 protected:
  using Edits = std::vector<std::pair<std::string, std::string>>;

  void SetUp() override {
    if (const auto obstacle = Libvirtd::obstacle()) GTEST_SKIP() << *obstacle;
    disk_ = make_disk();
    libvirtd_.emplace();
  }

  void TearDown() override {
    if (HasFailure() && libvirtd_) std::cout << libvirtd_->logs();
  }

  void define(Edits edits) {
    // The daemon's own cache would start empty, and need the network to fill.
    const std::string cache = nested::image_folder().parent_path().parent_path();
    const std::string images =
        std::filesystem::path{linux_image("cloud").arguments.back()}.parent_path();
    edits.insert(edits.end(), {{"/srv/twin/disk", disk_},
                               {"/srv/twin", images},
                               {"/usr/local/bin/twinvm", twinvm_binary()},
                               {"(?=</qemu:commandline>)",
                                "<qemu:env name='XDG_CACHE_HOME' value='" + cache + "'/>"}});
    if (::access("/dev/kvm", R_OK | W_OK) != 0) edits.emplace_back("type='kvm'", "type='qemu'");
    std::string xml{text_of(read_file(source_path("examples/domain.xml")))};
    for (const auto& [from, to] : edits) xml = std::regex_replace(xml, std::regex{from}, to);
    virsh({"define", "--validate", scratch_.write("domain.xml", xml)});
  }

  std::string virsh(const Arguments& arguments) {
    const Outcome outcome = run(libvirtd_->virsh(arguments));
    if (outcome.status != 0) fail("virsh {}: {}", arguments.front(), outcome.err);
    return std::string{trim(outcome.out)};
  }

  std::string state() { return virsh({"domstate", "--reason", "twin"}); }

  nlohmann::json monitor(const std::string& command, const Arguments& arguments = {}) {
    Arguments words{"qemu-monitor-command", "--return-value", "twin", command};
    words.insert(words.end(), arguments.begin(), arguments.end());
    return nlohmann::json::parse(virsh(words));
  }

  static bool eventually(const std::function<bool()>& condition) {
    return test::eventually(condition, 5min, 500ms);
  }

  void open_console() {
    Command command = libvirtd_->virsh({"console", "--force", "twin"});
    command.terminal = true;
    console_.emplace(command);
    // virsh discards what was typed before it made its terminal raw.
    EXPECT_TRUE(eventually([&] {
      termios modes{};
      return ::tcgetattr(console_->terminal(), &modes) == 0 && (modes.c_lflag & ICANON) == 0;
    }));
  }

  /// Runs a line in the guest's shell, and waits for it to print `expected`.
  testing::AssertionResult prints(const std::string& line, std::string_view expected) {
    console_->send(line + "\n");
    if (console_->await(expected)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << console_->out();
  }

  std::string disk_;
  std::optional<Libvirtd> libvirtd_;
  std::optional<Running> console_;
};

TEST_F(LongNestedLibvirt, ManagesALinuxGuestFromDefineToDestroy) {
  define({{"--mode=reliable",
           "--mode=performance'/><qemu:arg value='--scrub-rate=0'/><qemu:arg value='--events=" +
               scratch_ / "events"}});
  virsh({"start", "twin"});
  EXPECT_EQ(state(), "running (booted)");
  open_console();
  ASSERT_TRUE(console_->await("# ")) << console_->out();
  ASSERT_TRUE(prints("echo $(cat /sys/block/vda/serial) $(cat /sys/class/net/eth0/address)",
                     "data 52:54:00:77:00:01"));
  ASSERT_TRUE(
      prints("kept=$((6*7)); mount /dev/vda /mnt; seq 500 >/mnt/numbers; echo =$kept", "=42"));

  virsh({"suspend", "twin"});
  EXPECT_EQ(state(), "paused (user)");
  EXPECT_EQ(monitor("query-statistics")["status"], "paused");
  virsh({"resume", "twin"});
  EXPECT_EQ(state(), "running (unpaused)");

  monitor("set-mode", {R"("mode":"reliable")"});
  EXPECT_EQ(monitor("query-statistics")["divergences"], 0) << scratch_.read("events");
  monitor("inject-fault", {R"("spec":"mem=jiffies,bit=40")"});
  ASSERT_TRUE(eventually([&] { return monitor("query-statistics")["rollbacks"] > 0; }));
  EXPECT_EQ(monitor("query-statistics")["faults_injected"], 1);
  ASSERT_TRUE(prints("echo =$((kept+1))", "=43"));

  virsh({"save", "twin", scratch_ / "saved"});
  EXPECT_EQ(state(), "shut off (saved)");
  virsh({"restore", scratch_ / "saved"});
  EXPECT_EQ(state(), "running (restored)");
  libvirtd_->restart();
  open_console();
  ASSERT_TRUE(prints("seq 501 999 >>/mnt/numbers; echo =$((kept+2))", "=44"));
  EXPECT_TRUE(eventually([&] { return monitor("query-statistics")["mode"] == "reliable"; }));
  EXPECT_EQ(monitor("query-statistics")["divergences"], 0) << scratch_.read("events");

  virsh({"shutdown", "twin"});
  ASSERT_TRUE(eventually([&] { return state() == "shut off (shutdown)"; })) << state();
  EXPECT_TRUE(disk_is_clean(disk_));
  EXPECT_EQ(read_from_disk(disk_, "numbers"), numbered_lines("", 1, 999));

  virsh({"start", "twin"});
  virsh({"destroy", "twin"});
  EXPECT_EQ(state(), "shut off (destroyed)");
  EXPECT_EQ(run({{"flock", "--nonblock", disk_, "true"}}).status, 0) << "the guest lives on";
}

TEST_F(LongNestedLibvirt, StartsAQcow2DiskByItsOwnKernel) {
  disk_ = scratch_ / "top.qcow2";
  must_run({{"qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b",
             make_bootable_disk(scratch_, "cloud", "mark=42"), disk_}});
  define({{"<(kernel|initrd|cmdline)>.*>", ""}, {"type='raw'", "type='qcow2'"}});
  virsh({"start", "twin"});
  open_console();
  ASSERT_TRUE(console_->await("# ")) << console_->out();
  ASSERT_TRUE(prints("echo =$mark", "=42"));
  virsh({"shutdown", "twin"});
  ASSERT_TRUE(eventually([&] { return state() == "shut off (shutdown)"; })) << state();
  EXPECT_EQ(run({{"qemu-img", "check", disk_}}).status, 0);
}

TEST_F(LongNestedLibvirt, ShowsWhatWasRefused) {
  const std::initializer_list<std::pair<Edits, const char*>> cases{
      {{{"(?=<devices>)", "<clock offset='localtime'/>"}}, "-rtc base=localtime is not supported"},
      {{{"(?=<devices>)", "<cpu mode='host-model'/>"}}, "-cpu model="},
      {{{"type='raw'", "type='raw' cache='none'"}}, "cache.direct=on is not supported"},
      {{{"--mode=reliable", "--mode=fast"}}, "'fast'"}};
  for (const auto& [edits, cause] : cases) {
    define(edits);
    EXPECT_THAT(run(libvirtd_->virsh({"start", "twin"})).err, HasSubstr(cause));
    virsh({"undefine", "twin"});
  }
}

}  // namespace
}  // namespace twinvm::test
