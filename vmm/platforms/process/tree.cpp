#include "platforms/process/tree.h"

#include "base/error.h"

namespace twinvm::process {

ProcessTree::ProcessTree(Hardware& hardware, World& outside, std::uint64_t memory_limit)
    : memory(hardware.memory, memory_limit, outside, open_files), cpus(hardware, memory) {}

Process* ProcessTree::find(int id) const {
  const auto found = processes.find(id);
  return found == processes.end() || found->second->life.gone ? nullptr : found->second.get();
}

Process& ProcessTree::current(std::optional<unsigned> cpu) const {
  if (const Thread* thread = cpu ? scheduler.on(*cpu) : nullptr) return *thread->process;
  if (!first().life.zombie) return first();
  for (const auto& [id, process] : processes) {
    if (!process->life.zombie) return *process;
  }
  return first();
}

void ProcessTree::notify(ObjectId object) {
  if (version == 1) {
    retry_wanted = true;
    return;
  }
  open_files.for_each_affected(object, [&](ObjectId each) { scheduler.waits.notify(each); });
}

void ProcessTree::end(Outcome how, bool may_blame_unsupported) {
  if (outcome) return;
  try {
    shortcuts.close_files();
    memory.first().write_back(kUserSpace);
    memory.cache.write_back();
  } catch (const MappingFailure& failure) {
    return abandon(failure);
  }
  if (how.exit_status == 0 && !memory.first().loss().empty()) {
    how = {status::kFailure, memory.first().loss()};
  } else if (may_blame_unsupported && !unsupported.empty()) {
    how.message = fmt::format(
        "{} after it asked for {}, which `twinvm exec` does not offer; `twinvm boot` runs a whole "
        "Linux system",
        how.message.empty() ? first().image.name + " failed" : how.message,
        fmt::join(unsupported, " and "));
  }
  outcome = std::move(how);
}

void ProcessTree::abandon(const MappingFailure& failure) {
  if (outcome) return;
  outcome = {status::kFailure, failure.message};
  try {
    shortcuts.close_files();
  } catch (const MappingFailure& another) {
    outcome->message += "; " + another.message;
  }
}

}  // namespace twinvm::process
