#include "platforms/process/threads/scheduler.h"

#include "platforms/process/process.h"

#include <sched.h>

#include <algorithm>
#include <cassert>

namespace twinvm::process {

Thread* Scheduler::enrolled(int id) const {
  const auto found = threads_.find(id);
  return found == threads_.end() ? nullptr : found->second;
}

Thread* Scheduler::find(int id) const {
  Thread* thread = enrolled(id);
  return thread == nullptr || thread->ended ? nullptr : thread;
}

Thread* Scheduler::on(unsigned cpu) const {
  const auto& id = seats_[cpu].thread;
  return id ? threads_.at(*id) : nullptr;
}

cpu::Registers& Scheduler::regs(Thread& thread) {
  return thread.loaded ? cpus_[thread.cpu.value()].edit_regs() : thread.context.regs;
}

Context Scheduler::context(const Thread& thread) const {
  return thread.loaded ? cpus_.save(thread.cpu.value()) : thread.context;
}

void Scheduler::enrol(Thread& thread) {
  threads_[thread.id] = &thread;
  waits.add(thread);
}

void Scheduler::remove(Thread& thread) {
  if (!thread.wait && !thread.cpu) std::erase(queue_, thread.id);
  waits.remove(thread);
  vacate(thread);
  threads_.erase(thread.id);
}

void Scheduler::rename(Thread& thread, int id) {
  threads_.erase(std::exchange(thread.id, id));
  threads_[id] = &thread;
  if (thread.cpu) seats_[*thread.cpu].thread = id;
}

void Scheduler::forget_threads() {
  threads_.clear();
  waits = {};
}

void Scheduler::load(Thread& thread) {
  if (std::exchange(thread.loaded, true)) return;
  cpus_.load(thread.cpu.value(), thread.context);
  cpus_.use_tables(thread.cpu.value(), thread.process->memory().tables().root());
  // A fault in a stale copy would be rolled back for nothing.
  if (thread.process->version != 1) thread.context = {};
}

void Scheduler::unload(Thread& thread) {
  thread.context = context(thread);
  thread.loaded = false;
}

void Scheduler::make_runnable(Thread& thread) {
  const auto ahead = std::find_if(queue_.rbegin(), queue_.rend(), [&](int id) {
    return threads_.at(id)->scheduling.rank >= thread.scheduling.rank;
  });
  queue_.insert(ahead.base(), thread.id);
  fill_seats();
}

void Scheduler::suspend(Thread& thread) {
  unload(thread);
  vacate(thread);
}

void Scheduler::end_slices() {
  for (Seat& seat : seats_) seat.slice_over = seat.thread.has_value();
}

bool Scheduler::slice_over(unsigned cpu) const {
  const Scheduling& seated = on(cpu)->scheduling;
  if (!seated.allows(cpu)) return true;
  const auto next = next_for(cpu);
  if (next == queue_.end()) return false;
  const int rank = threads_.at(*next)->scheduling.rank;
  if (rank != seated.rank) return rank > seated.rank;
  return seats_[cpu].slice_over &&
         (rank == 0 || (seated.policy & ~SCHED_RESET_ON_FORK) == SCHED_RR);
}

void Scheduler::yield(Thread& thread) {
  const unsigned cpu = thread.cpu.value();
  const auto next = next_for(cpu);
  const bool has_rival =
      next != queue_.end() && threads_.at(*next)->scheduling.rank >= thread.scheduling.rank;
  if (!has_rival && thread.scheduling.allows(cpu)) return;
  suspend(thread);
  make_runnable(thread);
}

void Scheduler::reschedule(Thread& thread) {
  if (std::erase(queue_, thread.id) != 0) make_runnable(thread);
}

std::vector<int> Scheduler::seated() const {
  std::vector<int> ids;
  for (const Seat& seat : seats_) {
    if (seat.thread) ids.push_back(*seat.thread);
  }
  return ids;
}

std::deque<int>::const_iterator Scheduler::next_for(unsigned cpu) const {
  return std::ranges::find_if(queue_,
                              [&](int id) { return threads_.at(id)->scheduling.allows(cpu); });
}

void Scheduler::vacate(Thread& thread) {
  if (thread.cpu) seats_[*thread.cpu] = {};
  thread.cpu.reset();
  fill_seats();
}

void Scheduler::fill_seats() {
  for (unsigned cpu = 0; cpu < seats_.size() && !queue_.empty(); ++cpu) {
    if (seats_[cpu].thread) continue;
    const auto next = next_for(cpu);
    if (next == queue_.end()) continue;
    threads_.at(*next)->cpu = cpu;
    seats_[cpu].thread = *next;
    queue_.erase(next);
  }
}

}  // namespace twinvm::process
