#include "platforms/process/self_files.h"

#include <fmt/format.h>
#include <sys/sysmacros.h>

#include "platforms/process/families.h"
#include "platforms/process/loader/loader.h"
#include "platforms/process/terminals/control.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// In bytes. A bound chunk counts as resident, though the host may not have backed all of it.
struct Usage {
  std::uint64_t mapped = 0;
  std::uint64_t resident = 0;
};

Usage usage_of(const Process& process) {
  Usage usage;
  if (process.life.zombie) return usage;
  const AddressSpace& memory = process.memory();
  for (const Region& region : memory.regions().all()) {
    if (!region.window) usage.mapped += region.range.size();
    for (const Range part : memory.tables().bound_parts(region.range))
      usage.resident += part.size();
  }
  return usage;
}

std::string describe_region(const Process& process, const Region& region) {
  constexpr int kNameColumn = 72;
  const MappedFile file =
      region.anonymous() ? MappedFile{process.name_of(region)} : process.memory().file(region.file);
  const auto flag = [&](int access, char letter) {
    return region.protection & access ? letter : '-';
  };
  const std::string facts =
      fmt::format("{:08x}-{:08x} {}{}{}{} {:08x} {:02x}:{:02x} {}", region.range.start.value,
                  region.range.end.value, flag(PROT_READ, 'r'), flag(PROT_WRITE, 'w'),
                  flag(PROT_EXEC, 'x'), region.shared ? 's' : 'p', region.offset,
                  major(file.id.device), minor(file.id.device), file.id.inode);
  return fmt::format("{:{}} {}\n", facts, file.path.empty() ? 1 : kNameColumn, file.path);
}

/// Nothing is told of which pages are shared or dirty.
std::string sizes(std::uint64_t mapped, std::uint64_t resident) {
  return fmt::format("Size:           {:8} kB\nKernelPageSize: {:8} kB\nRss:            {:8} kB\n",
                     mapped / kKiB, kPageSize / kKiB, resident / kKiB);
}

std::string maps(const Process& process, bool with_sizes) {
  std::string text;
  for (const Region& region : process.memory().regions().all()) {
    if (region.window) continue;
    text += describe_region(process, region);
    std::uint64_t resident = 0;
    for (const Range part : process.memory().tables().bound_parts(region.range))
      resident += part.size();
    if (with_sizes) text += sizes(region.range.size(), resident);
  }
  return text;
}

std::string rollup(const Process& process) {
  const Usage usage = usage_of(process);
  return fmt::format("{:08x}-{:08x} ---p 00000000 00:00 0 [rollup]\n{}", layout::kLowest.value,
                     kUserSpace.end.value, sizes(usage.mapped, usage.resident));
}

std::string_view state_of(const Process& process, const Thread& thread) {
  if (process.life.zombie) return "Z (zombie)";
  if (process.life.stopped) return "T (stopped)";
  return process.version != 1 && thread.wait && !thread.yielded ? "S (sleeping)" : "R (running)";
}

Thread shown_thread(Process& process, const Thread* thread) {
  if (thread != nullptr) return *thread;
  return process.life.zombie ? Thread{.name = process.image.name.substr(0, kLongestThreadName)}
                             : process.threads.first();
}

/// `thread` is null for the whole process.
std::string stat(Process& process, const Thread* thread) {
  const ProcessFacts& facts = process.facts;
  const Image& image = process.image;
  const Usage usage = usage_of(process);
  const Thread shown = shown_thread(process, thread);
  const clockid_t clock =
      thread != nullptr ? clock_of_thread(thread->id) : CLOCK_PROCESS_CPUTIME_ID;
  const auto ticks = read_clock(process, clock) / kTick;
  const auto [terminal, foreground] = controlling_terminal_of(process);
  const int niceness = shown.scheduling.niceness.value_or(facts.niceness);
  return fmt::format(
      "{} ({}) {} {} {} {} {} {} 0 0 0 0 0 {} 0 {} 0 {} {} {} 0 {} {} {} {} 0 0 {} "
      "0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 {} {} {} {} {} 0\n",
      thread != nullptr ? thread->id : facts.id, shown.name, state_of(process, shown).front(),
      parent_of(process), facts.group, facts.session, terminal, foreground, ticks,
      process.life.children_time / kTick, 20 + niceness, niceness, process.threads.all().size(),
      process.life.started / kTick, usage.mapped, usage.resident / kPageSize,
      facts.limits[RLIMIT_RSS].rlim_cur, image.arguments.start.value, image.heap.start.value,
      image.arguments.start.value, image.arguments.end.value, image.environment.start.value,
      image.environment.end.value);
}

std::string statm(const Process& process) {
  const Usage usage = usage_of(process);
  return fmt::format("{} {} 0 0 0 0 0\n", usage.mapped / kPageSize, usage.resident / kPageSize);
}

/// Such as "0-2,5".
std::string processors_of(const Process& process, const Thread& thread) {
  if (process.version == 1) return fmt::format("0-{}", process.cpus.count() - 1);
  std::vector<std::string> runs;
  for (unsigned cpu = 0; cpu < process.cpus.count(); ++cpu) {
    if (!thread.scheduling.allows(cpu)) continue;
    const unsigned first = cpu;
    while (cpu + 1 < process.cpus.count() && thread.scheduling.allows(cpu + 1)) ++cpu;
    runs.push_back(first == cpu ? std::to_string(cpu) : fmt::format("{}-{}", first, cpu));
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

/// The lines of `status` that version 1 lacked.
std::string more_status(Process& process, const Thread& thread) {
  SignalSet ignored = 0;
  SignalSet caught = 0;
  for (int signal = 1; signal <= kSignals; ++signal) {
    const std::uint64_t handler = process.signals.action(signal).handler;
    if (handler != SignalAction::kDefault) {
      (handler == SignalAction::kIgnore ? ignored : caught) |= set_of(signal);
    }
  }
  const auto groups = std::span{process.facts.groups}.first(process.facts.group_count);
  return fmt::format(
      "Groups:\t{} \nSigPnd:\t{:016x}\nShdPnd:\t{:016x}\nSigIgn:\t{:016x}\nSigCgt:\t{:016x}\n",
      fmt::join(groups, " "), thread.signals.pending.numbers(), process.signals.pending.numbers(),
      ignored, caught);
}

std::string status(Process& process, const Thread* thread) {
  const ProcessFacts& facts = process.facts;
  const Usage usage = usage_of(process);
  const Thread shown = shown_thread(process, thread);
  const std::string text = fmt::format(
      "Name:\t{0}\nUmask:\t{1:04o}\nState:\t{14}\nTgid:\t{2}\nPid:\t{15}\nPPid:\t{3}\n"
      "TracerPid:\t0\nUid:\t{4}\t{5}\t{5}\t{5}\nGid:\t{6}\t{7}\t{7}\t{7}\nVmSize:\t{8:8} kB\n"
      "VmHWM:\t{9:8} kB\nVmRSS:\t{10:8} kB\nThreads:\t{11}\nSigBlk:\t{12:016x}\n"
      "Cpus_allowed_list:\t{13}\n",
      shown.name, process.files.umask(), facts.id, parent_of(process), facts.user,
      facts.effective_user, facts.user_group, facts.effective_group, usage.mapped / kKiB,
      process.tree.memory.frames.peak() / kKiB, usage.resident / kKiB, process.threads.all().size(),
      shown.signals.blocked, processors_of(process, shown), state_of(process, shown),
      thread != nullptr ? thread->id : facts.id);
  return process.version == 1 ? text : text + more_status(process, shown);
}

std::string limits(const ProcessFacts& facts) {
  constexpr std::array<std::pair<const char*, const char*>, RLIM_NLIMITS> kNamesAndUnits{
      {{"cpu time", "seconds"},
       {"file size", "bytes"},
       {"data size", "bytes"},
       {"stack size", "bytes"},
       {"core file size", "bytes"},
       {"resident set", "bytes"},
       {"processes", "processes"},
       {"open files", "files"},
       {"locked memory", "bytes"},
       {"address space", "bytes"},
       {"file locks", "locks"},
       {"pending signals", "signals"},
       {"msgqueue size", "bytes"},
       {"nice priority", ""},
       {"realtime priority", ""},
       {"realtime timeout", "us"}}};
  const auto row = [](const std::string& name, auto soft, auto hard, std::string_view unit) {
    return fmt::format("{:25} {:20} {:20} {:{}}\n", name, soft, hard, unit, unit.empty() ? 0 : 10);
  };
  const auto amount = [](rlim_t value) {
    return value == RLIM_INFINITY ? "unlimited" : std::to_string(value);
  };
  std::string text = row("Limit", "Soft Limit", "Hard Limit", "Units");
  for (std::size_t i = 0; i < kNamesAndUnits.size(); ++i) {
    text += row(std::string{"Max "} + kNamesAndUnits[i].first, amount(facts.limits[i].rlim_cur),
                amount(facts.limits[i].rlim_max), kNamesAndUnits[i].second);
  }
  return text;
}

}  // namespace

std::string describe(Process& process, SelfFile file, int thread) {
  const Thread* named = process.version == 1 ? nullptr : process.threads.find(thread);
  const auto text_in = [&](Range range) {
    Bytes bytes(process.memory().accessible(range.start, range.size(), PROT_READ));
    if (!process.memory().read(range.start, bytes)) throw Refusal{EFAULT};
    return std::string{text_of(bytes)};
  };
  const bool living = !process.life.zombie;
  switch (file) {
    case SelfFile::cmdline: return living ? text_in(process.image.arguments) : "";
    case SelfFile::environ: return living ? text_in(process.image.environment) : "";
    case SelfFile::auxv: return std::string{text_of(process.image.auxiliary_vector)};
    case SelfFile::maps: return living ? maps(process, false) : "";
    case SelfFile::smaps: return living ? maps(process, true) : "";
    case SelfFile::smaps_rollup: return rollup(process);
    case SelfFile::stat: return stat(process, named);
    case SelfFile::statm: return statm(process);
    case SelfFile::limits: return limits(process.facts);
    case SelfFile::status: return status(process, named);
    case SelfFile::children:
      if (named != &process.threads.first() || process.life.children.empty()) return "";
      return fmt::format("{} ", fmt::join(process.life.children, " "));
  }
  return {};
}

}  // namespace twinvm::process
