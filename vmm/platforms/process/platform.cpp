#include "platforms/process/platform.h"

#include <poll.h>

#include "backends/x86/xsave.h"
#include "base/error.h"
#include "platforms/process/dispatch.h"
#include "platforms/process/exceptions.h"
#include "platforms/process/families.h"
#include "platforms/process/family/death.h"
#include "platforms/process/loader/loader.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/sockets/outside.h"
#include "platforms/process/time/clocks.h"

namespace twinvm::process {
namespace {

std::string out_of_memory(const ProcessTree& tree, std::string_view name) {
  return fmt::format("{} ran out of memory: it may use {} MiB, which --memory changes", name,
                     tree.memory.frames.limit() / kMiB);
}

}  // namespace

void ProcessPlatform::load() {
  const auto facts = twinvm::load<ProcessFacts>(tree_.world.call({.op = Op::process_facts}).data);
  tree_.first_id = tree_.last_thread_id = facts.id;
  tree_.living = 1;
  tree_.shortcuts.enabled = invocation_.shortcuts;
  tree_.traps_x87_stores = invocation_.traps_x87_stores;
  tree_.jobs.begin(facts);
  Process& process = *(tree_.processes[facts.id] = std::make_unique<Process>(tree_));
  process.facts = facts;
  process.life.started = read_clock(tree_.world, CLOCK_BOOTTIME);
  process.life.events = tree_.open_files.make_id();
  for (int signal = 1; signal <= kSignals; ++signal) {
    if ((facts.ignored_signals & set_of(signal)) == 0) continue;
    process.signals.action(signal).handler = SignalAction::kIgnore;
  }
  process.files.inherit(tree_.world);
  process.threads.add({.id = facts.id, .signals = {.blocked = facts.blocked_signals}});
  // The host counts each of its processes apart, and a replica may be one.
  if (facts.limits[RLIMIT_CPU].rlim_cur != RLIM_INFINITY)
    limit_processor_time(process, facts.limits[RLIMIT_CPU]);
  try {
    tree_.cpus.set_up();
    start_first_program(process, invocation_.arguments, invocation_.environment);
  } catch (const OutOfMemory&) {
    throw Error(out_of_memory(tree_, invocation_.arguments.front()), status::kCannotRun);
  } catch (const MappingFailure& failure) {
    throw Error(failure.message);
  }
}

/// Does some work, and then whatever that makes necessary for threads that are on no processor.
void ProcessPlatform::step(std::optional<unsigned> cpu, const std::function<void()>& work) {
  if (tree_.outcome) return;
  try {
    tree_.shortcuts.end_lease();
    tree_.memory.first().replace_copies();
    work();
    settle();
    if (!tree_.outcome) tree_.memory.cache.catch_up();
    account_for_time(tree_);
    if (!tree_.scheduler.contended()) {
      tree_.slice_end.reset();
    } else if (!tree_.slice_end) {
      tree_.slice_end = monotonic_now(tree_.world) + kTimeSlice;
    }
  } catch (const OutOfMemory&) {
    tree_.end({status::kSignalBase + SIGKILL, out_of_memory(tree_, tree_.current(cpu).image.name)});
  } catch (const MappingFailure& failure) {
    tree_.abandon(failure);
  }
  tree_.stirred.clear();
}

/// One call can wake another for ever, so after a few rounds the rest is left to `attend`.
void ProcessPlatform::settle() {
  constexpr int kRounds = 2;
  for (int round = 0; round <= kRounds; ++round) {
    if (round != 0) retry_calls(tree_, std::nullopt);
    do {
      signal_waiting_threads(tree_);
      bury_the_dead(tree_);
    } while (!tree_.stirred.empty() && !tree_.outcome);
  }
  tree_.jobs.suspend_if_due(tree_);
}

void ProcessPlatform::handle(unsigned cpu, const cpu::Exit& exit) {
  step(cpu, [&] {
    Thread* thread = tree_.scheduler.on(cpu);
    const auto* access = std::get_if<cpu::PortAccess>(&exit);
    if (thread != nullptr && thread->loaded && access != nullptr && serve(cpu, *thread, *access)) {
      return schedule(cpu);
    }
    // The processor is in no state to run another process.
    const auto* crash = std::get_if<cpu::Crash>(&exit);
    tree_.end({status::kSignalBase + SIGSEGV,
               fmt::format("{} was killed by SIGSEGV: {}", tree_.current(cpu).image.name,
                           crash != nullptr ? crash->reason : "it reached for the hardware")},
              true);
  });
}

std::optional<cpu::Registers> ProcessPlatform::registers_at_exit(unsigned cpu) const {
  if (tree_.version == 1) return std::nullopt;
  return tree_.cpus.at_exit(cpu);
}

/// Returns false for an access that is none of the platform's own.
bool ProcessPlatform::serve(unsigned cpu, Thread& thread, const cpu::PortAccess& access) {
  Processors& cpus = tree_.cpus;
  Process& process = *thread.process;
  if (!access.write || access.data.size() != 1) return false;
  if (access.port == Processors::kSystemCallPort) {
    if (!cpus.return_from_system_call(cpu)) return false;
    if (!thread.ended) attempt_call(process, thread);
    return true;
  }
  if (access.port == Processors::kExceptionPort) {
    const auto exception = cpus.return_from_exception(cpu);
    if (exception && !thread.ended) serve_exception(process, thread, *exception);
    return exception.has_value();
  }
  if (access.port == x86::kXsavePort || access.port == x86::kXsaveWithRexPort) {
    return cpus[cpu].settle() && serve_xsave(process, thread, cpu, access.port);
  }
  const auto kind = x86::trap_at_port(access.port);
  if (!kind || *kind == x86::Unstable::write_cr4 || !cpus[cpu].settle()) return false;
  const x86::UnstableInstruction instruction = hardware_.finish_trap(cpu, *kind);
  emulate(process, cpu, instruction);
  return true;
}

void ProcessPlatform::attend() {
  step(std::nullopt, [&] {
    tree_.shortcuts.attend();
    tree_.jobs.take_events(tree_);
    hear_from_sockets(tree_);
    const Instant now = monotonic_now(tree_.world);
    tree_.memory.cache.tick(now, tree_.scheduler.idle());
    run_timers(tree_, now);
    retry_calls(tree_, now);
    if (tree_.slice_end && *tree_.slice_end <= now) {
      tree_.scheduler.end_slices();
      tree_.slice_end.reset();
    }
  });
}

bool ProcessPlatform::dies_at_once_of(int signal) const {
  // This is asked at each exit. A crowd is left to take its signals in the ordinary way.
  constexpr std::size_t kFew = 64;
  if (tree_.processes.size() > kFew) return false;
  const auto takes_it = [&](const auto& entry) {
    const ThreadSignals& own = entry.second.signals;
    return !entry.second.ended && ((own.blocked | own.awaited) & set_of(signal)) == 0;
  };
  const auto dies = [&](const auto& entry) {
    const Process& process = *entry.second;
    return process.ended() ||
           (process.signals.actions.at(signal - 1).handler == SignalAction::kDefault &&
            std::ranges::any_of(process.threads.all(), takes_it));
  };
  // Stores to a shared mapping are written back as the program dies.
  return !tree_.first().ended() && tree_.memory.cache.backlog() == 0 &&
         !tree_.jobs.has_other_foreground(tree_) && std::ranges::all_of(tree_.processes, dies);
}

Wakeup ProcessPlatform::wakeup() const {
  Wakeup next = tree_.scheduler.waits.wakeup();
  next.deadline = std::min({next.deadline, tree_.retry_wanted ? Instant{} : kNever,
                            tree_.slice_end.value_or(kNever), next_timer(tree_),
                            tree_.memory.cache.next_tick(tree_.scheduler.idle()),
                            tree_.jobs.suspension_due(), tree_.shortcuts.files_due()});
  if (!tree_.sockets.by_handle.empty()) next.interests.push_back({kSocketNews, POLLIN});
  return next;
}

std::optional<Occupant> ProcessPlatform::occupant(unsigned cpu) const {
  const Thread* thread = tree_.scheduler.on(cpu);
  if (thread == nullptr) return std::nullopt;
  return Occupant{thread->process->id(), thread->process->image.name};
}

bool ProcessPlatform::has_pending(unsigned cpu) const {
  const Thread* thread = tree_.scheduler.on(cpu);
  return thread != nullptr &&
         (!thread->loaded || thread->ended || thread->process->life.stopped ||
          tree_.scheduler.slice_over(cpu) || deliverable(*thread->process, *thread) != 0);
}

bool ProcessPlatform::prepare(unsigned cpu) {
  // A step can seat another thread, as when it wakes the parent of a process that has ended.
  while (has_pending(cpu) && !tree_.outcome &&
         (!tree_.scheduler.on(cpu)->loaded ||
          (tree_.cpus.between_instructions(cpu) && !in_routine(cpu)))) {
    step(cpu, [&] { schedule(cpu); });
  }
  return busy(cpu) && !tree_.outcome;
}

/// Leaves a processor that is between two instructions with the right thread, signals delivered.
void ProcessPlatform::schedule(unsigned cpu) {
  Scheduler& scheduler = tree_.scheduler;
  while (has_pending(cpu) && !tree_.outcome) {
    Thread& thread = *scheduler.on(cpu);
    if (thread.ended) {
      remove_thread(thread);
    } else if (thread.process->life.stopped) {
      scheduler.suspend(thread);
      thread.parked = true;
    } else if (scheduler.slice_over(cpu)) {
      scheduler.yield(thread);
    } else {
      scheduler.unload(thread);
      deliver(*thread.process, thread);
      scheduler.load(thread);
    }
  }
}

bool ProcessPlatform::pass_on(unsigned cpu, PageNumber page, MemoryError error) {
  Spaces& memory = tree_.memory;
  if (error == MemoryError::corrected || memory.frames.holds_table(page)) return false;
  const auto owner = memory.owner_of(address_of(page));
  if (owner && owner->second >= layout::kSystem) return false;

  bool survived = false;
  step(cpu, [&] {
    if (!owner) {
      const std::optional<bool> cached = memory.lose_cached(address_of(page));
      if (!cached) hardware_.memory.discard(address_of(page), kPageSize);
      survived = cached.value_or(true);
      return;
    }
    AddressSpace& space = memory.at(owner->first);
    survived = space.lose(owner->second);
    Process& process = tree_.current(cpu);
    if (error != MemoryError::action_required || !space.poisoned().contains(owner->second) ||
        process.space != owner->first) {
      return;
    }
    Thread* thread = tree_.scheduler.on(cpu);
    force(process, thread != nullptr ? *thread : process.threads.first(),
          memory_error(owner->second));
  });
  return survived;
}

void ProcessPlatform::pages_replaced(std::span<const PageNumber> pages) {
  const Frames& frames = tree_.memory.frames;
  if (std::ranges::any_of(pages, [&](PageNumber page) { return frames.holds_table(page); })) {
    hardware_.memory.drop_all_translations();
  }
}

std::optional<ProbeWindow> ProcessPlatform::probe_window(unsigned cpu, VirtualAddress site) const {
  if (site >= layout::kSystem || !tree_.cpus.in_program(cpu)) return std::nullopt;
  const auto base = tree_.current(cpu).memory().window_near(site);
  return base ? std::optional{ProbeWindow{*base}} : std::nullopt;
}

bool ProcessPlatform::is_fixed_code(unsigned cpu, VirtualAddress site) const {
  const Region* region = tree_.current(cpu).memory().regions().find(site);
  return region != nullptr && !region->generated();
}

bool ProcessPlatform::in_routine(unsigned cpu) const {
  return tree_.current(cpu).memory().plantings().in_routine(
      VirtualAddress{tree_.cpus[cpu].regs().rip});
}

std::optional<std::uint32_t> ProcessPlatform::uses_of_lease(unsigned cpu) const {
  if (in_routine(cpu)) return std::nullopt;
  return tree_.shortcuts.uses_of_lease();
}

}  // namespace twinvm::process
