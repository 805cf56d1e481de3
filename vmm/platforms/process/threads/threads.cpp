#include "platforms/process/threads/threads.h"

#include <sched.h>

#include <algorithm>
#include <cassert>

namespace twinvm::process {

Thread* Threads::find(int id) {
  const auto found = threads_.find(id);
  return found == threads_.end() || found->second.ended ? nullptr : &found->second;
}

Thread* Threads::on(unsigned cpu) {
  const auto& id = seats_[cpu].thread;
  return id ? &threads_.at(*id) : nullptr;
}

const Thread* Threads::on(unsigned cpu) const {
  const auto& id = seats_[cpu].thread;
  return id ? &threads_.at(*id) : nullptr;
}

cpu::Registers& Threads::regs(Thread& thread) {
  return thread.loaded ? cpus_[thread.cpu.value()].edit_regs() : thread.context.regs;
}

Context Threads::context(const Thread& thread) const {
  return thread.loaded ? cpus_.save(thread.cpu.value()) : thread.context;
}

Thread& Threads::add(Thread thread) {
  const int id = thread.id;
  Thread& added = threads_[id] = std::move(thread);
  make_runnable(added);
  return added;
}

void Threads::remove(Thread& thread) {
  const int id = thread.id;
  std::erase(queue_, id);
  vacate(thread);
  threads_.erase(id);
}

void Threads::rename(Thread& thread, int id) {
  assert(threads_.size() == 1 && queue_.empty());
  auto node = threads_.extract(thread.id);
  node.key() = id;
  threads_.insert(std::move(node));
  thread.id = id;
  if (thread.cpu) seats_[*thread.cpu].thread = id;
}

void Threads::load(Thread& thread) {
  if (!std::exchange(thread.loaded, true)) cpus_.load(thread.cpu.value(), thread.context);
}

void Threads::unload(Thread& thread) {
  thread.context = context(thread);
  thread.loaded = false;
}

void Threads::make_runnable(Thread& thread) {
  const auto ahead = std::find_if(queue_.rbegin(), queue_.rend(), [&](int id) {
    return threads_.at(id).scheduling.rank >= thread.scheduling.rank;
  });
  queue_.insert(ahead.base(), thread.id);
  fill_seats();
}

void Threads::suspend(Thread& thread) {
  unload(thread);
  vacate(thread);
}

void Threads::end_slices() {
  for (Seat& seat : seats_) seat.slice_over = seat.thread.has_value();
}

bool Threads::slice_over(unsigned cpu) const {
  const Scheduling& seated = on(cpu)->scheduling;
  if (!seated.allows(cpu)) return true;
  const auto next = next_for(cpu);
  if (next == queue_.end()) return false;
  const int rank = threads_.at(*next).scheduling.rank;
  if (rank != seated.rank) return rank > seated.rank;
  return seats_[cpu].slice_over &&
         (rank == 0 || (seated.policy & ~SCHED_RESET_ON_FORK) == SCHED_RR);
}

void Threads::yield(Thread& thread) {
  const unsigned cpu = thread.cpu.value();
  const auto next = next_for(cpu);
  const bool has_rival =
      next != queue_.end() && threads_.at(*next).scheduling.rank >= thread.scheduling.rank;
  if (!has_rival && thread.scheduling.allows(cpu)) return;
  suspend(thread);
  make_runnable(thread);
}

void Threads::reschedule(Thread& thread) {
  if (std::erase(queue_, thread.id) != 0) make_runnable(thread);
}

std::vector<int> Threads::seated() const {
  std::vector<int> ids;
  for (const Seat& seat : seats_) {
    if (seat.thread) ids.push_back(*seat.thread);
  }
  return ids;
}

std::deque<int>::const_iterator Threads::next_for(unsigned cpu) const {
  return std::ranges::find_if(queue_,
                              [&](int id) { return threads_.at(id).scheduling.allows(cpu); });
}

void Threads::vacate(Thread& thread) {
  if (thread.cpu) seats_[*thread.cpu] = {};
  thread.cpu.reset();
  fill_seats();
}

void Threads::fill_seats() {
  for (unsigned cpu = 0; cpu < seats_.size() && !queue_.empty(); ++cpu) {
    if (seats_[cpu].thread) continue;
    const auto next = next_for(cpu);
    if (next == queue_.end()) continue;
    threads_.at(*next).cpu = cpu;
    seats_[cpu].thread = *next;
    queue_.erase(next);
  }
}

}  // namespace twinvm::process
