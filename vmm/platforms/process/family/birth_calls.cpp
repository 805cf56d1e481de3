// New threads and processes.

#include <fmt/format.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "platforms/process/families.h"
#include "platforms/process/family/death.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kMostThreads = 16 * kKiB;
constexpr std::size_t kMostProcesses = 4 * kKiB;
/// Even a small process touches several chunks. So a fork bomb is refused before RAM runs out.
constexpr std::uint64_t kMemoryPerProcess = 16 * kMiB;

constexpr std::uint64_t kThreadFlags =
    CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
/// What else a new thread may be given. The last few change nothing for one.
constexpr std::uint64_t kOptionalFlags =
    CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_SYSVSEM |
    CLONE_DETACHED | CLONE_IO | CLONE_PARENT | CLONE_PTRACE | CLONE_UNTRACED | CSIGNAL;
constexpr std::uint64_t kProcessFlags = CLONE_VM | CLONE_VFORK | CLONE_PIDFD | CLONE_CLEAR_SIGHAND;

/// Linux counts all of the user's threads, so it refuses at least where this does.
bool has_too_many_threads(Call& call) {
  const Process& process = call.process();
  const std::size_t count = process.scheduler.count();
  return count >= kMostThreads || (!call.in_version_1() && process.facts.user != 0 &&
                                   count >= process.facts.limits[RLIMIT_NPROC].rlim_cur);
}

bool has_too_many_processes(const ProcessTree& tree) {
  return tree.processes.size() >= kMostProcesses ||
         tree.living - 1 >= tree.memory.frames.limit() / kMemoryPerProcess;
}

/// One that no process of the host's can have. Each run starts at a place of its own, so that two
/// do not give the same names to their temporary files.
int make_id(ProcessTree& tree) {
  constexpr int kEnd = 1 << 28;  // The id of a thread's clock has room for no more.
  constexpr std::int64_t kScatter = 1'000'003;
  int& id = tree.last_thread_id;
  if (tree.version != 1 && id < kFirstOwnId) {
    id = kFirstOwnId + static_cast<int>(id * kScatter % (kEnd / 2));
  }
  do {
    id = id + 1 < kEnd ? id + 1 : kFirstOwnId;
  } while (tree.scheduler.enrolled(id) != nullptr || tree.processes.contains(id));
  return id;
}

/// Returns the id, and whether the World holds it.
std::pair<int, bool> make_process_id(ProcessTree& tree) {
  const std::int64_t reserved = tree.world.call({.op = Op::reserve_id}).result;
  if (reserved == -EAGAIN) throw Refusal{EAGAIN};
  if (reserved < 0) return {make_id(tree), false};
  const auto id = static_cast<int>(reserved);
  // A resumed guest has ids that were another run's.
  if (!tree.processes.contains(id) && tree.scheduler.enrolled(id) == nullptr &&
      members_of(tree, id).empty()) {
    return {id, true};
  }
  tree.world.call({.op = Op::release_id, .args = {id}});
  return {make_id(tree), false};
}

bool asks(const clone_args& wish, std::uint64_t flags) { return (wish.flags & flags) == flags; }

/// It starts at `stack` + `stack_size`.
Thread copy_of_caller(Call& call, const clone_args& wish) {
  const Thread& parent = call.thread();
  Thread child{.name = parent.name,
               .scheduling = parent.scheduling,
               .context = call.process().scheduler.context(parent),
               .signals = {.blocked = parent.signals.blocked}};
  child.context.regs.rax = 0;
  if (wish.stack != 0) child.context.regs.rsp = wish.stack + wish.stack_size;
  if (asks(wish, CLONE_SETTLS)) child.context.fs_base = segment_base(wish.tls).value;
  if (asks(wish, CLONE_CHILD_CLEARTID)) child.id_to_clear = VirtualAddress{wish.child_tid};
  return child;
}

Result start_thread(Call& call, const clone_args& wish) {
  const int id = make_id(call.tree());
  Thread child = copy_of_caller(call, wish);
  child.id = id;
  if (asks(wish, CLONE_PARENT_SETTID)) call.put(VirtualAddress{wish.parent_tid}, id);
  if (asks(wish, CLONE_CHILD_SETTID)) call.put(VirtualAddress{wish.child_tid}, id);
  return call.process().threads.add(std::move(child)).id;
}

void inherit_memory(Process& child, Process& parent, bool shared) {
  Spaces& spaces = parent.tree.memory;
  if (shared) {
    child.space = parent.space;
    return spaces.join(parent.memory());
  }
  const auto is_old_shared = [](const Region& region) {
    return region.shared && region.anonymous();
  };
  if (std::ranges::any_of(parent.memory().regions().all(), is_old_shared)) {
    parent.stop_at("fork with shared memory from a checkpoint of format 1");
  }
  child.space = spaces.take().id();
  child.memory().inherit(parent.memory());
}

Process& copy_process(Process& parent, const clone_args& wish) {
  ProcessTree& tree = parent.tree;
  const auto [id, held] = make_process_id(tree);
  Process& child = *(tree.processes[id] = std::make_unique<Process>(tree));
  ++tree.living;
  child.facts = parent.facts;
  child.facts.id = id;
  child.saved_ids = parent.saved_ids;
  child.image = parent.image;
  child.signals.actions = parent.signals.actions;
  if (asks(wish, CLONE_CLEAR_SIGHAND)) child.signals.forget_handlers();
  child.options = parent.options;
  child.options.erase(PR_SET_PDEATHSIG);
  child.options.erase(PR_SET_CHILD_SUBREAPER);
  child.life = {.exit_signal = static_cast<int>(wish.exit_signal),
                .events = tree.open_files.make_id(),
                .terminal = parent.life.terminal,
                .holds_id = held,
                .started = read_clock(tree.world, CLOCK_BOOTTIME)};
  if (!asks(wish, CLONE_PARENT)) child.facts.parent = parent.id();
  if (Process* adopter = tree.find(child.facts.parent)) adopter->life.children.insert(id);
  child.files.inherit(parent.files);
  inherit_memory(child, parent, asks(wish, CLONE_VM));
  if (const rlimit& limit = child.facts.limits[RLIMIT_CPU]; limit.rlim_cur != RLIM_INFINITY) {
    limit_processor_time(child, limit);
  }
  return child;
}

Result start_process(Call& call, const clone_args& wish) {
  if (has_too_many_processes(call.tree())) return -EAGAIN;
  if (asks(wish, CLONE_PIDFD)) {
    call.put(VirtualAddress{wish.pidfd}, call.files().unused(call.descriptor_limit()));
  }
  Thread thread = copy_of_caller(call, wish);
  Process& child = copy_process(call.process(), wish);
  thread.id = child.id();
  if (!asks(wish, CLONE_VM) || asks(wish, CLONE_VFORK))
    thread.signals.stack = call.thread().signals.stack;
  if ((thread.scheduling.policy & SCHED_RESET_ON_FORK) != 0) {
    thread.scheduling = {.affinity = thread.scheduling.affinity};
  }
  // Linux too passes over a bad address here.
  if (asks(wish, CLONE_CHILD_SETTID)) {
    std::ignore = child.memory().write(VirtualAddress{wish.child_tid}, bytes_of(thread.id));
  }
  if (asks(wish, CLONE_PARENT_SETTID)) {
    std::ignore =
        call.process().memory().write(VirtualAddress{wish.parent_tid}, bytes_of(thread.id));
  }
  if (asks(wish, CLONE_PIDFD)) install(call, ProcessHandle::of(child), O_RDWR | O_CLOEXEC);
  child.threads.add(std::move(thread));
  pass_on_to_newborn(child, call.process());
  if (!asks(wish, CLONE_VFORK)) return child.id();

  child.life.vfork_parent = call.thread_id();
  call.mask_signals_meanwhile(~SignalSet{0});
  return Wait{};
}

Result start(Call& call, const clone_args& wish) {
  if (call.progress().waited) return Wait{};  // The child of a vfork finishes the call.
  const bool is_thread = asks(wish, kThreadFlags);
  if (call.in_version_1() && !is_thread) return call.noted_as_unsupported("fork", ENOSYS);
  const std::uint64_t others =
      wish.flags & ~kOptionalFlags & ~(is_thread ? kThreadFlags : kProcessFlags);
  if (others != 0 && !call.in_version_1()) {
    return call.unsupported(fmt::format("clone with the flags {:#x}", others), EINVAL);
  }
  if (has_too_many_threads(call)) return -EAGAIN;
  return is_thread ? start_thread(call, wish) : start_process(call, wish);
}

Result sys_clone(Call& call) {
  return start(call, {.flags = call.arg<std::uint32_t>(0),
                      .pidfd = call.arg(2),
                      .child_tid = call.arg(3),
                      .parent_tid = call.arg(2),
                      .exit_signal = call.arg(0) & CSIGNAL,
                      .stack = call.arg(1),
                      .tls = call.arg(4)});
}

Result sys_clone3(Call& call) {
  // The child of a vfork may have written over the arguments.
  if (call.progress().waited) return Wait{};
  if (call.arg(1) < CLONE_ARGS_SIZE_VER0) return -EINVAL;
  Bytes wish = call.read(call.pointer(0), std::min(call.arg(1), sizeof(clone_args)));
  wish.resize(sizeof(clone_args));
  if (load<clone_args>(wish).set_tid_size != 0) call.unsupported("clone3 with a chosen id", 0);
  return start(call, load<clone_args>(wish));
}

constexpr auto kBirthCalls = std::to_array<SystemCall>({
    {SYS_clone, sys_clone},
    {SYS_clone3, sys_clone3},
    {SYS_fork, [](Call& c) { return start(c, {.exit_signal = SIGCHLD}); }},
    {SYS_vfork,
     [](Call& c) { return start(c, {.flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD}); }},
});

}  // namespace

SystemCalls birth_calls() { return kBirthCalls; }

}  // namespace twinvm::process
