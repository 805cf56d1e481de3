// Images that are booted by their own kernel.

#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "support/disk.h"
#include "support/eventually.h"
#include "support/loopback.h"
#include "support/product.h"
#include "support/seed.h"
#include "system/boot/boot.h"
#include "tools/control/client.h"

namespace twinvm::test {
namespace {

/// Its disk is made out here, which takes minutes in the nested host.
using LongNestedImage = BootTest;

TEST_F(LongNestedImage, ARebootTakesTheKernelThatTheDiskHasThen) {
  const std::string upgrade = R"(uname -r; mount /dev/vda1 /mnt; cd /mnt
      echo 'menuentry new { linux /new/vmlinuz "job=uname -r"; initrd /new/initrd; }' >grub/grub.cfg; cd; umount /mnt; reboot -f)";
  std::map<std::string, std::string> files{{"upgrade", upgrade}};
  for (const std::string name : {"vmlinuz", "initrd"})
    files["new/" + name] = text_of(read_file(image_folder("6.12") / name));
  const std::string disk = make_bootable_disk(
      scratch_, "cloud",
      "'job=mount /dev/vda1 /mnt; cp /mnt/upgrade /tmp; umount /mnt; sh /tmp/upgrade'", files);
  const Outcome outcome = run(from_disk(disk, {"--overlay", "--memory", "256M"}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(program_output(outcome.out),
              testing::MatchesRegex("6\\.1\\.[^\n]*\n6\\.12\\.[^\n]*\njob ended with status 0\n"));
  EXPECT_TRUE(never_diverged());
}

class LongBootDebian : public BootTest {
 protected:
  LongBootDebian() {
    must_run({.arguments = {"qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b",
                            image_folder("debian-cloud") / "debian.qcow2", disk_}});
  }

  Outcome ssh(const std::string& command) const {
    return run(
        {.arguments = {"ssh", "-F", "none", "-p", port_, "-i", scratch_ / "key", "-o",
                       "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new", "-o",
                       "UserKnownHostsFile=" + scratch_ / "hosts", "debian@127.0.0.1", command},
         .timeout = 10min});
  }

  /// Appends to a file in the guest, which must then hold all that was appended so far.
  void serves(int request) const {
    const Outcome outcome = ssh(fmt::format("echo {} >>requests; sync; cat requests", request));
    EXPECT_EQ(outcome.out, numbered_lines("", 1, request)) << outcome;
  }

  void serves_under_faults(int request) const {
    constexpr std::array kPlaces{"reg=rbx", "reg=rsp", "reg=rip", "mem=jiffies"};
    std::mt19937_64 random{seed()};
    const std::int64_t before = count("rollbacks");
    std::jthread storm{[&](const std::stop_token& stop) {
      for (control::Client client{socket_}; !stop.stop_requested();
           std::this_thread::sleep_for(2s)) {
        client.execute("inject-fault", {{"spec", kPlaces.at(random() % kPlaces.size())}});
      }
    }};
    serves(request);
    storm = {};
    EXPECT_GT(count("rollbacks"), before);
  }

  std::int64_t count(const char* name) const {
    return control::Client{socket_}.execute("query-statistics", control::Json::object()).at(name);
  }

  void ctl(Arguments words) const {
    words.insert(words.begin(), {twinvm_binary(), "ctl", socket_});
    must_run({.arguments = words, .timeout = 10min});
  }

  std::string disk_ = scratch_ / "vm.qcow2";
  std::string socket_ = scratch_ / "qmp";
  std::string port_ = std::to_string(free_port());
};

TEST_F(LongBootDebian, ServesSwitchesIsKilledResumesAndPowersOff) {
  const std::string saves = scratch_ / "saves";
  must_run({{"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", scratch_ / "key"}});
  const std::string settings = scratch_.write("user-data", "#cloud-config\nhostname: seeded\n");
  Running first{from_disk(disk_, {"--ssh-key", scratch_ / "key.pub", "--cloud-init", settings,
                                  "--net", "user,restrict", "--forward", port_ + ":22", "--qmp",
                                  socket_, "--checkpoint-dir", saves, "--save-every", "1h"})};
  ASSERT_TRUE(first.await("seeded login: ")) << first.out() << first.err();
  ASSERT_TRUE(eventually([&] { return ssh("true").status == 0; }, 5min, 1s));
  EXPECT_EQ(count("divergences"), 0) << scratch_.read("events");

  serves_under_faults(1);
  ctl({"mode", "performance"});
  serves(2);
  ctl({"mode", "reliable"});
  serves_under_faults(3);
  ctl({"checkpoint"});
  serves(4);
  first.signal(SIGKILL);
  first.wait();

  Running second{
      {.arguments = {twinvm_binary(), "resume", "--qmp", socket_, "--save-every", "1h", saves},
       .timeout = 20min}};
  ASSERT_TRUE(eventually(
      [&] {
        return run({{twinvm_binary(), "ctl", socket_, "status"}}).status == 0;
      },
      5min, 1s));
  serves_under_faults(4);
  ctl({"powerdown"});
  const Outcome outcome = second.wait();
  ASSERT_EQ(outcome.status, 0) << outcome;

  must_run({{"qemu-img", "check", disk_}});
  must_run({.arguments = {"qemu-img", "convert", "-O", "raw", disk_, scratch_ / "raw"},
            .timeout = 10min});
  const std::string root = scratch_ / "raw?offset=2097152";
  EXPECT_TRUE(disk_is_clean(root));
  EXPECT_EQ(read_from_disk(root, "/home/debian/requests"), numbered_lines("", 1, 4));
}

TEST_F(LongBootDebian, RunsACommandOnASharedFolder) {
  std::filesystem::create_directory(scratch_ / "shared");
  scratch_.write("shared/in", "b\na\n");
  const Outcome outcome =
      run(from_disk(disk_, {"--mode", "performance", "--share", scratch_ / "shared", "--", "sh",
                            "-c", "sort in | tee out; cat /proc/1/comm; exit 3"}));
  EXPECT_EQ(outcome.status, 3) << outcome;
  EXPECT_EQ(outcome.out, "a\nb\nsystemd\n");
  EXPECT_EQ(scratch_.read("shared/out"), "a\nb\n");
}

}  // namespace
}  // namespace twinvm::test
