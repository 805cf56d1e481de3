#include "cli/run_options.h"

#include <charconv>
#include <map>
#include <sstream>

#include "base/letter_case.h"
#include "base/units.h"
#include "engine/lockstep/pace.h"

namespace twinvm::cli {
namespace {

double parse_rate(const std::string& text) {
  constexpr double kHighestRate = 10'000;
  double rate = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, rate);
  if (error == std::errc{} && rest == end && rate >= 0 && rate <= kHighestRate) return rate;
  fail("'{}' is not a number of faults a second from 0 to {}", text, kHighestRate);
}

Duration parse_period(const std::string& text) {
  constexpr Duration kYear = 365 * 24h;
  const Duration period = parse_duration(text);
  if (period < 1ms || period > kYear) fail("{} is out of range; it can be 1ms to a year", text);
  return period;
}

Duration parse_standby_timeout(const std::string& text) {
  const Duration timeout = parse_duration(text);
  if (timeout < 100ms || timeout > 1h) fail("{} is out of range; it can be 100ms to 1h", text);
  return timeout;
}

unsigned parse_replicas(const std::string& text) {
  if (text != "2" && text != "3") fail("'{}' is not a number of replicas; it can be 2 or 3", text);
  return parse_number(text);
}

std::uint64_t parse_scrub_rate(const std::string& text) {
  const std::uint64_t rate = parse_size(text);
  if (rate > 64 * kGiB) fail("{} is out of range; it can be 0 to 64G", text);
  return rate;
}

Speedups parse_speedups_left(const std::string& text) {
  const std::map<std::string, bool Speedups::*> known{{"waypoints", &Speedups::waypoints},
                                                      {"lending", &Speedups::lending},
                                                      {"shortcuts", &Speedups::shortcuts},
                                                      {"read-back", &Speedups::read_back}};
  Speedups speedups;
  std::istringstream names{lowered(text) + ','};
  for (std::string name; std::getline(names, name, ',');) {
    if (name != "all" && !known.contains(name)) {
      fail("'{}' is not a speed-up; it can be waypoints, lending, shortcuts, read-back or all",
           name);
    }
    for (const auto& [its_name, field] : known) {
      if (name == "all" || name == its_name) speedups.*field = false;
    }
  }
  return speedups;
}

unsigned parse_threshold(const std::string& text) {
  constexpr unsigned kHighest = 1'000'000;
  const std::uint64_t errors = parse_number(text);
  if (errors > kHighest) fail("{} is out of range; it can be 0 to {}", text, kHighest);
  return errors;
}

}  // namespace

Duration parse_interval(const std::string& text) {
  const Duration interval = parse_duration(text);
  if (interval < 1ms || interval > 1h) fail("{} is out of range; it can be 1ms to 1h", text);
  return interval;
}

unsigned parse_cpus(const std::string& text) {
  constexpr unsigned kMostCpus = 64;
  const std::uint64_t cpus = parse_number(text);
  if (cpus < 1 || cpus > kMostCpus) fail("{} is out of range; it can be 1 to {}", text, kMostCpus);
  return cpus;
}

std::uint64_t parse_memory(const std::string& text) {
  const std::uint64_t size = parse_size(text);
  if (size < 4 * kMiB || size > 512 * kGiB) fail("{} is out of range; it can be 4M to 512G", text);
  return round_up(size, kHugePageSize);
}

void add_run_options(Command& command, launch::RunOptions& options) {
  const auto parsed = [&](const char* name, const char* value, const char* help, auto& field,
                          auto parse) {
    command.option(name, value, help,
                   [&field, parse](const std::string& text) { field = parse(text); });
  };
  command.option("--mode", "MODE", "reliable (the default) or performance",
                 [&options](const std::string& text) {
                   options.machine.mode = parse_mode(text);
                   options.mode_given = true;
                 });
  command.option("--interval", "TIME", "Between checkpoints, or auto (the default)",
                 [&options](const std::string& text) {
                   options.machine.interval =
                       lowered(text) == "auto" ? kAutoInterval : parse_interval(text);
                   options.interval_given = true;
                 });
  parsed("--replicas", "N", "2 (the default), or 3 to outvote a bad one", options.machine.replicas,
         parse_replicas);
  parsed("--scrub-rate", "SIZE", "Of idle memory to check a second (default 16M), or 0",
         options.machine.scrub_rate, parse_scrub_rate);
  parsed("--without", "SPEED-UPS", "Turn these off, or all, to test them", options.machine.speedups,
         parse_speedups_left);
  command.flag("--mirror", "Keep a copy of RAM to repair from in performance mode",
               options.machine.mirror);
  parsed("--core-threshold", "N", "Errors at which a host core is drained (default 10), or 0",
         options.policy.core_threshold, parse_threshold);
  parsed("--memory", "SIZE", "The guest's RAM, such as 512M or 2G", options.memory, parse_memory);
  parsed("--cpus", "N", "The guest's processors", options.cpus, parse_cpus);
  parsed("--cpu", "LEVEL", kCpuHelp, options.cpu, cpu::parse_level);
  parsed("--host", "HOST", kHostHelp, options.host, hosts::parse);
  command.option("--inject", "SPEC", "One fault, such as reg=rbx,bit=7,at=150ms; repeatable",
                 options.faults);
  parsed("--fault-rate", "N", "Random bit flips a second", options.fault_rate, parse_rate);
  parsed("--seed", "N", "For random faults (default: a new one, given in the report)", options.seed,
         parse_number);
  command.flag("--overlay", "Keep changes to files and disks in memory", options.overlay);
  command.option("--report", "FILE", "Write a JSON summary, however the run ends", options.report);
  command.option("--events", "FILE", "Write a JSON line for each fault, error and rollback",
                 options.events);
  command.option("--core", "FILE", "Where a fatal error leaves the guest, or none", options.core);
  command.option("--qmp", "SOCKET", "Take commands on this Unix socket; see twinvm ctl",
                 options.qmp);
  command.option("--checkpoint-dir", "DIR", "Save checkpoints here, for twinvm resume",
                 options.checkpoint_dir);
  parsed("--save-every", "TIME", "Between those (default 10s)", options.save_every, parse_period);
  command.option("--shared", "DIR", "A private folder that this host and its standby both see",
                 options.shared);
  command.option("--standby", "HOST:PORT[,...]",
                 "The addresses of a twinvm standby, which takes over if this host is lost",
                 options.standby);
  parsed("--standby-timeout", "TIME", "Of silence, after which it does (default 2s)",
         options.standby_timeout, parse_standby_timeout);
  command.option("--record", "FILE", "Write a recording, for twinvm replay", options.record);
  command.option("--gdb", "ADDRESS", "Wait for gdb on a loopback port or a Unix socket",
                 options.gdb);
  command.option("--gdb-process", "NAME", "Run on until this program or process id, and debug that",
                 options.gdb_process);
  command.flag("--allow-switch", "Let the guest itself ask for a mode", options.allow_switch);
  command.flag("--paused", "Wait for the command to resume before starting the guest",
               options.machine.paused);
}

void add_device_options(Command& command, launch::RunOptions& options) {
  options.unconfined = false;
  command.flag("--no-seccomp", "Do not limit the monitor's system calls", options.unconfined);
  command.option(
      "--disk-timeout", "TIME", "After which a disk request is made anew (default 30s)",
      [&options](const std::string& text) { options.disk_timeout = parse_interval(text); });
  command.option("--net", "KIND", "A network card: user, user,restrict or tap=NAME",
                 options.network);
  command.option("--forward", "[ADDRESS:]PORT:GUEST_PORT",
                 "Lead a host port to the guest, with --net user; repeatable", options.forwards);
}

}  // namespace twinvm::cli
