// Apart from the rest of ProcessPlatform, because serialisation is slow to compile.

#include "base/format/migrations/version1.h"
#include "base/format/serial.h"
#include "platforms/process/platform.h"

namespace twinvm::process {
namespace {

/// Lists a tree's state for an archive. What is read goes into a tree with no process.
struct TreeState {
  ProcessTree& tree;

  void serialize(auto& archive) {
    if (tree.version == 1) return as_in_version_1(archive);
    archive(tree.open_files, tree.memory, tree.scheduler, tree.sockets, tree.terminals, tree.locks,
            tree.system_v, tree.jobs, tree.time, tree.shortcuts, tree.first_id, tree.living,
            tree.dying, tree.timed, tree.traps_x87_stores, tree.last_thread_id, tree.futex_tickets,
            tree.time_stamp, tree.slice_end, tree.result, tree.outcome);
    std::vector<int> ids;
    for (const auto& [id, process] : tree.processes) ids.push_back(id);
    archive(ids);
    for (const int id : ids) archive(process_named(id));
  }

  /// It had one process, with the shared parts inside.
  void as_in_version_1(auto& archive) {
    Process& only = process_named(tree.processes.empty() ? 0 : tree.first_id);
    archive(only.files, tree.memory.first(), only.threads, raw(only.facts), only.image,
            only.signals, only.timers, tree.last_thread_id, tree.futex_tickets, tree.time_stamp,
            tree.slice_end, tree.retry_wanted, only.options, tree.unsupported, tree.outcome,
            tree.memory.first().poisoned());
  }

  Process& process_named(int id) {
    std::unique_ptr<Process>& process = tree.processes[id];
    if (!process) process = std::make_unique<Process>(tree);
    return *process;
  }
};

/// Works out what version 1 did not store.
void complete_version_1(ProcessTree& tree) {
  auto only = tree.processes.extract(0);
  only.key() = tree.first_id = only.mapped()->id();
  tree.processes.insert(std::move(only));
  tree.living = 1;
  tree.timed = {tree.first_id};
  tree.memory.adopt_version_1();
  for (auto& [id, thread] : tree.first().threads.all()) {
    if (thread.futex) thread.futex->word = {.offset = thread.futex->address.value};
  }
}

}  // namespace

Bytes ProcessPlatform::save() const {
  VersionMark mark{.version = tree_.version};
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): one list serves both directions.
  Bytes state = serialise_as(tree_.version, raw(mark), TreeState{const_cast<ProcessTree&>(tree_)});
  if (tree_.version != 1) return state;
  return version1::bare_program_state(state, !tree_.first().memory().poisoned().empty());
}

void ProcessPlatform::restore(ByteView state) {
  if (version1::is_bare_program_state(state)) return restore(version1::frame_program_state(state));
  auto mark = twinvm::load<VersionMark>(state);
  tree_.version = mark.version;
  tree_.scheduler.forget_threads();
  tree_.processes.clear();
  tree_.stirred.clear();
  tree_.memory.clear();
  TreeState listed{tree_};
  deserialise_as(tree_.version, state, raw(mark), listed);
  if (tree_.version == 1) complete_version_1(tree_);

  tree_.memory.frames.add_banks();
  tree_.open_files.index();
  for (const auto& [id, process] : tree_.processes) {
    for (auto& [thread_id, thread] : process->threads.all()) {
      thread.process = process.get();
      tree_.scheduler.enrol(thread);
    }
  }
}

void ProcessPlatform::upgrade() {
  if (std::exchange(tree_.version, kFormatVersion) != 1) return;
  Process& only = tree_.first();
  only.memory().hide_copies();
  only.life.events = tree_.open_files.make_id();
  tree_.jobs.begin(only.facts);
  tree_.retry_wanted = false;
  tree_.unsupported.clear();
  // They have yet to say which objects they wait for.
  for (const auto& [id, thread] : only.threads.all()) {
    if (thread.wait) tree_.scheduler.waits.make_due(thread);
  }
}

}  // namespace twinvm::process
