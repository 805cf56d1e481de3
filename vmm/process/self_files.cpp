// The text of the files in /proc/self that describe the guest.

#include <fmt/core.h>
#include <sys/sysmacros.h>

#include "process/families.h"
#include "process/process.h"
#include "process/time/clocks.h"

namespace twinvm::process {
namespace {

/// In bytes. A bound chunk counts as resident, though the host may not have backed all of it.
struct Usage {
  std::uint64_t mapped = 0;
  std::uint64_t resident = 0;
};

Usage usage_of(const AddressSpace& memory) {
  Usage usage;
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
      region.anonymous() ? MappedFile{process.name_of(region)} : process.memory.file(region.file);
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

std::string maps(const Process& process) {
  std::string text;
  for (const Region& region : process.memory.regions().all()) {
    if (!region.window) text += describe_region(process, region);
  }
  return text;
}

std::string stat(Process& process) {
  const ProcessFacts& facts = process.facts;
  const Image& image = process.image;
  const Usage usage = usage_of(process.memory);
  const auto ticks =
      read_clock(process.world, CLOCK_PROCESS_CPUTIME_ID) / (Duration{1s} / kTicksPerSecond);
  return fmt::format(
      "{} ({}) R {} {} {} 0 -1 0 0 0 0 0 {} 0 0 0 {} {} {} 0 0 {} {} {} 0 0 {} "
      "0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 {} {} {} {} {} 0\n",
      facts.id, process.threads.first().name, facts.parent, facts.group, facts.session, ticks,
      20 + facts.niceness, facts.niceness, process.threads.all().size(), usage.mapped,
      usage.resident / kPageSize, facts.limits[RLIMIT_RSS].rlim_cur, image.arguments.start.value,
      image.heap.start.value, image.arguments.start.value, image.arguments.end.value,
      image.environment.start.value, image.environment.end.value);
}

std::string statm(const Process& process) {
  const Usage usage = usage_of(process.memory);
  return fmt::format("{} {} 0 0 0 0 0\n", usage.mapped / kPageSize, usage.resident / kPageSize);
}

std::string status(Process& process) {
  const ProcessFacts& facts = process.facts;
  const Usage usage = usage_of(process.memory);
  return fmt::format(
      "Name:\t{0}\nUmask:\t{1:04o}\nState:\tR (running)\nTgid:\t{2}\nPid:\t{2}\nPPid:\t{3}\n"
      "TracerPid:\t0\nUid:\t{4}\t{5}\t{5}\t{5}\nGid:\t{6}\t{7}\t{7}\t{7}\nVmSize:\t{8:8} kB\n"
      "VmHWM:\t{9:8} kB\nVmRSS:\t{10:8} kB\nThreads:\t{11}\nSigBlk:\t{12:016x}\n"
      "Cpus_allowed_list:\t0-{13}\n",
      process.threads.first().name, process.files.umask(), facts.id, facts.parent, facts.user,
      facts.effective_user, facts.user_group, facts.effective_group, usage.mapped / kKiB,
      process.memory.tables().frames().peak() / kKiB, usage.resident / kKiB,
      process.threads.all().size(), process.threads.first().signals.blocked,
      process.cpus.count() - 1);
}

}  // namespace

std::string Call::describe_self(SelfFile file, int /*thread*/) {
  const auto text_in = [&](Range range) {
    return std::string{text_of(read(range.start, readable(range.start, range.size())))};
  };
  switch (file) {
    case SelfFile::cmdline: return text_in(process_.image.arguments);
    case SelfFile::environ: return text_in(process_.image.environment);
    case SelfFile::auxv: return std::string{text_of(process_.image.auxiliary_vector)};
    case SelfFile::maps: return maps(process_);
    case SelfFile::stat: return stat(process_);
    case SelfFile::statm: return statm(process_);
    case SelfFile::limits: break;
    case SelfFile::status: return status(process_);
  }
  return {};
}

}  // namespace twinvm::process
