#include "platforms/process/platform.h"

#include "backends/x86/xsave.h"
#include "base/error.h"
#include "platforms/process/dispatch.h"
#include "platforms/process/exceptions.h"
#include "platforms/process/families.h"
#include "platforms/process/loader/loader.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/time/clocks.h"

namespace twinvm::process {
namespace {

std::string out_of_memory(const Process& process, std::string_view name) {
  return fmt::format("{} ran out of memory: it may use {} MiB, which --memory changes", name,
                     process.memory.tables().frames().limit() / kMiB);
}

}  // namespace

void ProcessPlatform::load() {
  ProcessFacts& facts = process_.facts;
  facts = twinvm::load<ProcessFacts>(process_.world.call({.op = Op::process_facts}).data);
  for (int signal = 1; signal <= kSignals; ++signal) {
    if ((facts.ignored_signals & set_of(signal)) == 0) continue;
    process_.signals.action(signal).handler = SignalAction::kIgnore;
  }
  process_.files.inherit(process_.world);
  process_.last_thread_id = facts.id;
  process_.threads.add({.id = facts.id, .signals = {.blocked = facts.blocked_signals}});
  // The host counts each of its processes apart, and a replica may be one.
  if (facts.limits[RLIMIT_CPU].rlim_cur != RLIM_INFINITY)
    limit_processor_time(process_, facts.limits[RLIMIT_CPU]);
  try {
    process_.cpus.set_up();
    start_first_program(process_, invocation_.arguments, invocation_.environment);
  } catch (const OutOfMemory&) {
    throw Error(out_of_memory(process_, invocation_.arguments.front()), status::kCannotRun);
  } catch (const MappingFailure& failure) {
    throw Error(failure.message);
  }
}

/// Does some work, and then whatever that makes necessary for threads that are on no processor.
void ProcessPlatform::step(const std::function<void()>& work) {
  if (process_.outcome) return;
  try {
    process_.memory.replace_copies();
    work();
    signal_waiting_threads();
    if (!process_.outcome) process_.memory.cache().catch_up();
    account_for_time(process_);
    if (!process_.threads.contended()) {
      process_.slice_end.reset();
    } else if (!process_.slice_end) {
      process_.slice_end = monotonic_now(process_.world) + kTimeSlice;
    }
  } catch (const OutOfMemory&) {
    process_.end_by_signal(SIGKILL, out_of_memory(process_, process_.image.name));
  } catch (const MappingFailure& failure) {
    process_.abandon(failure);
  }
}

void ProcessPlatform::handle(unsigned cpu, const cpu::Exit& exit) {
  step([&] {
    Thread* thread = process_.threads.on(cpu);
    const auto* access = std::get_if<cpu::PortAccess>(&exit);
    if (thread != nullptr && thread->loaded && access != nullptr && serve(cpu, *thread, *access)) {
      return schedule(cpu);
    }
    const auto* crash = std::get_if<cpu::Crash>(&exit);
    process_.end_by_signal(
        SIGSEGV, fmt::format("{} was killed by SIGSEGV: {}", process_.image.name,
                             crash != nullptr ? crash->reason : "it reached for the hardware"));
  });
}

std::optional<cpu::Registers> ProcessPlatform::registers_at_exit(unsigned cpu) const {
  if (process_.version == 1) return std::nullopt;
  return process_.cpus.at_exit(cpu);
}

/// Returns false for an access that is none of the platform's own.
bool ProcessPlatform::serve(unsigned cpu, Thread& thread, const cpu::PortAccess& access) {
  Processors& cpus = process_.cpus;
  if (!access.write || access.data.size() != 1) return false;
  if (access.port == Processors::kSystemCallPort) {
    if (!cpus.return_from_system_call(cpu)) return false;
    if (!thread.ended) attempt_call(process_, thread);
    return true;
  }
  if (access.port == Processors::kExceptionPort) {
    const auto exception = cpus.return_from_exception(cpu);
    if (exception && !thread.ended) serve_exception(process_, thread, *exception);
    return exception.has_value();
  }
  if (access.port == x86::kXsavePort || access.port == x86::kXsaveWithRexPort) {
    return cpus[cpu].settle() && serve_xsave(process_, thread, cpu, access.port);
  }
  const auto kind = x86::trap_at_port(access.port);
  if (!kind || *kind == x86::Unstable::write_cr4 || !cpus[cpu].settle()) return false;
  const x86::UnstableInstruction instruction = hardware_.finish_trap(cpu, *kind);
  emulate(process_, cpu, instruction);
  return true;
}

void ProcessPlatform::attend() {
  step([&] {
    take_events();
    const Instant now = monotonic_now(process_.world);
    process_.memory.cache().tick(now, idle());
    run_timers(process_, now);
    retry_calls(now);
    if (process_.slice_end && *process_.slice_end <= now) {
      process_.threads.end_slices();
      process_.slice_end.reset();
    }
  });
}

bool ProcessPlatform::dies_at_once_of(int signal) const {
  const auto takes_it = [&](const auto& entry) {
    const ThreadSignals& own = entry.second.signals;
    return !entry.second.ended && ((own.blocked | own.awaited) & set_of(signal)) == 0;
  };
  // Stores to a shared mapping are written back as the program dies.
  return !process_.outcome && process_.memory.cache().backlog() == 0 &&
         process_.signals.actions.at(signal - 1).handler == SignalAction::kDefault &&
         std::ranges::any_of(process_.threads.all(), takes_it);
}

void ProcessPlatform::take_events() {
  const Reply reply = process_.world.call({.op = Op::take_events});
  for (const OutsideEvent event : load_all<OutsideEvent>(reply.data)) {
    // The nearest that a program has to a power button is a polite request to end.
    const int signal = event.kind == OutsideEvent::Kind::signal         ? event.value
                       : event.kind == OutsideEvent::Kind::power_button ? SIGTERM
                                                                        : SIGHUP;
    if (is_signal(signal)) send(process_, nullptr, {signal, SI_USER});
  }
}

void ProcessPlatform::retry_calls(Instant now) {
  const bool all = std::exchange(process_.retry_wanted, false);
  std::vector<int> due;
  for (const auto& [id, thread] : process_.threads.all()) {
    if (!thread.wait) continue;
    const Wakeup& until = thread.wait->until;
    if ((all && !thread.futex) || until.deadline <= now || !until.interests.empty())
      due.push_back(id);
  }
  // Any attempt may end or wake other threads.
  for (const int id : due) {
    Thread* thread = process_.threads.find(id);
    if (thread != nullptr && thread->wait && !process_.outcome) attempt_call(process_, *thread);
  }
}

void ProcessPlatform::signal_waiting_threads() {
  const auto signalled = [&](const auto& entry) {
    const Thread& thread = entry.second;
    return thread.wait && !thread.yielded && deliverable(process_, thread) != 0;
  };
  while (!process_.outcome) {
    const auto found = std::ranges::find_if(process_.threads.all(), signalled);
    if (found == process_.threads.all().end()) return;
    // A call that can finish is not interrupted, and one that cannot gets to say how far it came.
    Thread& thread = found->second;
    attempt_call(process_, thread);
    if (!thread.yielded) deliver(process_, thread);
  }
}

bool ProcessPlatform::idle() const {
  return std::ranges::all_of(process_.threads.all(), [](const auto& entry) {
    return entry.second.wait && !entry.second.yielded;
  });
}

Wakeup ProcessPlatform::wakeup() const {
  Wakeup next{process_.retry_wanted ? Instant{} : process_.slice_end.value_or(kNever)};
  next.deadline = std::min(next.deadline, process_.memory.cache().next_tick(idle()));
  for (const auto& [id, timer] : process_.timers)
    next.deadline = std::min(next.deadline, timer.look);
  for (const auto& [id, thread] : process_.threads.all()) {
    if (!thread.wait) continue;
    next.deadline = std::min(next.deadline, thread.wait->until.deadline);
    std::ranges::copy(thread.wait->until.interests, std::back_inserter(next.interests));
  }
  return next;
}

bool ProcessPlatform::has_pending(unsigned cpu) const {
  const Thread* thread = process_.threads.on(cpu);
  return thread != nullptr &&
         (!thread->loaded || thread->ended || process_.threads.slice_over(cpu) ||
          deliverable(process_, *thread) != 0);
}

bool ProcessPlatform::prepare(unsigned cpu) {
  if (has_pending(cpu) &&
      (!process_.threads.on(cpu)->loaded || process_.cpus.between_instructions(cpu))) {
    step([&] { schedule(cpu); });
  }
  return busy(cpu) && !process_.outcome;
}

/// Leaves a processor that is between two instructions with the right thread, signals delivered.
void ProcessPlatform::schedule(unsigned cpu) {
  Threads& threads = process_.threads;
  while (has_pending(cpu) && !process_.outcome) {
    Thread& thread = *threads.on(cpu);
    if (thread.ended) {
      threads.remove(thread);
      // An execve may be waiting to be alone.
      if (threads.all().size() == 1) process_.retry_wanted = true;
    } else if (threads.slice_over(cpu)) {
      threads.yield(thread);
    } else {
      threads.unload(thread);
      deliver(process_, thread);
      threads.load(thread);
    }
  }
}

bool ProcessPlatform::pass_on(unsigned cpu, PageNumber page, MemoryError error) {
  AddressSpace& memory = process_.memory;
  if (error == MemoryError::corrected || memory.tables().frames().holds_table(page)) return false;
  if (const auto survived = memory.cache().lose(address_of(page))) return *survived;
  const auto address = memory.tables().address_in(address_of(page));
  if (!address) {
    hardware_.memory.discard(address_of(page), kPageSize);
    return true;
  }
  if (*address >= layout::kSystem) return false;
  bool survived = false;
  step([&] {
    survived = memory.lose(*address);
    if (error != MemoryError::action_required || !memory.poisoned().contains(*address)) return;
    Thread* thread = process_.threads.on(cpu);
    force(process_, thread != nullptr ? *thread : process_.threads.first(), memory_error(*address));
  });
  return survived;
}

void ProcessPlatform::pages_replaced(std::span<const PageNumber> pages) {
  const Frames& frames = process_.memory.tables().frames();
  if (std::ranges::any_of(pages, [&](PageNumber page) { return frames.holds_table(page); })) {
    hardware_.memory.drop_all_translations();
  }
}

std::optional<ProbeWindow> ProcessPlatform::probe_window(unsigned cpu, VirtualAddress site) const {
  if (site >= layout::kSystem || !process_.cpus.in_program(cpu)) return std::nullopt;
  const auto base = process_.memory.window_near(site);
  return base ? std::optional{ProbeWindow{*base}} : std::nullopt;
}

}  // namespace twinvm::process
