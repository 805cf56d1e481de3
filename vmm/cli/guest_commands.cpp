#include "base/letter_case.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "tools/images/reboot.h"
#include "tools/launch/boot.h"
#include "tools/launch/doctor.h"
#include "tools/launch/exec.h"
#include "tools/launch/replay.h"
#include "tools/launch/resume.h"
#include "tools/launch/soak.h"
#include "tools/launch/standby.h"

namespace twinvm::cli {

using namespace launch;

namespace {

pc::WatchdogAction parse_watchdog_action(const std::string& text) {
  const std::string name = lowered(text);
  if (name == "report") return pc::WatchdogAction::report;
  if (name == "rollback") return pc::WatchdogAction::rollback;
  if (name == "reset") return pc::WatchdogAction::reset;
  if (name == "dump") return pc::WatchdogAction::dump;
  fail("'{}' is not an action; the actions are report, rollback, reset and dump", text);
}

}  // namespace

void add_exec(Command twinvm) {
  const auto options = std::make_shared<ExecOptions>();
  Command command = twinvm.subcommand("exec", "Run an unmodified Linux program");
  add_run_options(command, options->run);
  command.rest("PROGRAM", "The program and its arguments, best after --", options->program);
  command.action([options] { return exec(*options); });
}

void add_boot(Command twinvm) {
  const auto options = std::make_shared<BootOptions>();
  Command command = twinvm.subcommand("boot", "Boot a disk image, a Linux or a bare-metal kernel");
  command.option("--kernel", "FILE",
                 "A bzImage, vmlinux, 64-bit ELF or Multiboot image (default: the disk's own)",
                 options->kernel);
  command.option("--initrd", "FILE", "An initial RAM disk, or a Multiboot module", options->initrd);
  command.option("--append", "TEXT", "Arguments for the kernel", options->append);
  command.option("--disk", "FILE[,ro][,format=raw|qcow2][,serial=TEXT][,mirror=FILE]",
                 "A disk image; repeatable", options->disks);
  command.option("--cloud-init", "FILE", "User data for a cloud image", options->cloud_init);
  command.option("--ssh-key", "FILE", "A public key that may log in to a cloud image; repeatable",
                 options->ssh_keys);
  command.option("--share", "DIR[,ro][,tag=NAME]", "A folder that the guest can mount; repeatable",
                 options->shares);
  add_device_options(command, options->run);
  command.option("--mac", "ADDRESS", "The network card's address", options->mac);
  command.option(
      "--watchdog", "ACTION", "Add a watchdog: report, rollback, reset or dump",
      [options](const std::string& text) { options->watchdog = parse_watchdog_action(text); });
  command.flag("--no-reboot", "End the run when the guest reboots", options->no_reboot);
  add_run_options(command, options->run);
  command.flag("--count-exits", "At the end, say how often the guest exited and why",
               options->count_exits);
  command.rest("COMMAND", "After --: run this in the guest, and end with its status",
               options->command);
  command.action([options] { return boot(*options); });

  twinvm.subcommand(images::KernelFinder::kCommand, "").action(images::serve_finder);
}

void add_resume(Command twinvm) {
  const auto options = std::make_shared<ResumeOptions>();
  Command command = twinvm.subcommand("resume", "Go on from the last durable checkpoint");
  add_run_options(command, options->run);
  add_device_options(command, options->run);
  command.option("--accept-changed", "FILE",
                 "Go on although someone else has changed this file or folder, or with - "
                 "an inherited pipe; repeatable",
                 options->resume.accepted);
  command.flag("--again", "Go on although the guest has run to its end since",
               options->resume.again);
  command.option("DIR", "", "What --checkpoint-dir was", options->directory);
  command.action([options] { return resume(*options); });
}

void add_standby(Command twinvm) {
  const auto options = std::make_shared<StandbyOptions>();
  Command command =
      twinvm.subcommand("standby", "Follow a guest on another host, and take over if that is lost");
  command.option("--listen", "HOST:PORT[,...]", "Where to wait for the primary", options->listen);
  add_run_options(command, options->run);
  add_device_options(command, options->run);
  command.action([options] { return stand_by(*options); });
}

void add_replay(Command twinvm) {
  const auto options = std::make_shared<ReplayOptions>();
  Command command = twinvm.subcommand("replay", "Run a recorded guest again, exactly");
  command.option("--gdb", "ADDRESS", "Wait for gdb on a loopback port or a Unix socket",
                 options->run.gdb);
  command.option("--gdb-process", "NAME", "Run on until this program or process id, and debug that",
                 options->run.gdb_process);
  command.flag("--verify", "Also restore each checkpoint, and replay from it to the next",
               options->verify);
  command.flag("--verify-to-end", "The same, but from each to the end, which takes far longer",
               options->verify_to_end);
  command.option("--host", "HOST", kHostHelp,
                 [options](const std::string& text) { options->run.host = hosts::parse(text); });
  command.option("--report", "FILE", "Write a JSON summary, however the replay ends",
                 options->run.report);
  command.rest("FILE", "What --record wrote", options->files);
  command.action([options] { return replay_file(*options); });
}

void add_doctor(Command twinvm) {
  const auto guests = std::make_shared<std::string>();
  Command command =
      twinvm.subcommand("doctor", "Find out what this host can run, and how to fix it");
  command.option("--can", "GUESTS",
                 "Only say by the exit status whether this host's KVM runs programs, or kernels",
                 *guests);
  const auto soaks = std::make_shared<bool>();
  const auto options = std::make_shared<SoakOptions>();
  command.flag("--soak", "Test for a minute whether lockstep holds on this hardware", *soaks);
  command.option("--kernel", "FILE", "The Linux that --soak boots (default: this host's)",
                 options->kernel);
  command.option("--for", "TIME", "How long the guests of --soak work, in all (default 45s)",
                 [options](const std::string& text) { options->length = parse_duration(text); });
  command.action([guests, soaks, options] {
    if (!guests->empty() && *soaks) fail("--can and --soak do not go together");
    return *soaks ? soak(*options) : guests->empty() ? examine() : answer(*guests);
  });
}

}  // namespace twinvm::cli
