#include "platforms/process/process.h"

#include <fmt/format.h>

#include "base/error.h"

namespace twinvm::process {

Process::Process(Hardware& hardware, World& outside, std::uint64_t memory_limit)
    : memory(hardware.memory, memory_limit, outside, files),
      world(outside, memory, version),
      cpus(hardware, memory.tables()),
      threads(cpus) {}

void Process::exit(int status) { end({status}, status != 0); }

void Process::end_by_signal(int signal, std::string message) {
  const bool crashed =
      signal == SIGABRT || signal == SIGSEGV || signal == SIGILL || signal == SIGTRAP;
  end({status::kSignalBase + signal, std::move(message)}, crashed);
}

void Process::end(Outcome result, bool may_blame_unsupported) {
  if (outcome) return;
  try {
    memory.write_back(kUserSpace);
    memory.cache().write_back();
  } catch (const MappingFailure& failure) {
    return abandon(failure);
  }
  if (result.exit_status == 0 && !memory.loss().empty()) {
    result = {status::kFailure, memory.loss()};
  } else if (may_blame_unsupported && !unsupported.empty()) {
    result.message = fmt::format(
        "{} after it asked for {}, which `twinvm exec` does not offer; `twinvm boot` runs a whole "
        "Linux system",
        result.message.empty() ? image.name + " failed" : result.message,
        fmt::join(unsupported, " and "));
  }
  outcome = std::move(result);
}

void Process::abandon(const MappingFailure& failure) {
  if (!outcome) outcome = {status::kFailure, failure.message};
}

std::string Process::name_of(const Region& region) const {
  if (!region.anonymous()) return memory.file(region.file).path;
  if (!(region.range & image.heap).empty()) return "[heap]";
  return (region.range & image.stack).empty() ? "" : "[stack]";
}

void Process::stop_at(std::string_view what) {
  if (version == 1) return;
  end({status::kFailure,
       fmt::format("{} was stopped: it asked for {}, which `twinvm exec` does not offer; `twinvm "
                   "boot` runs a whole Linux system",
                   image.name, what)},
      false);
}

void Process::note_unsupported(std::string_view what) {
  if (version != 1) return stop_at(what);
  // The last few are the likeliest causes.
  constexpr std::size_t kRemembered = 3;
  std::erase(unsupported, what);
  if (unsupported.size() == kRemembered) unsupported.erase(unsupported.begin());
  unsupported.emplace_back(what);
}

}  // namespace twinvm::process
