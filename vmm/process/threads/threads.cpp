#include "process/threads/threads.h"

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

kvm_regs& Threads::regs(Thread& thread) {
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
  queue_.push_back(thread.id);
  fill_seats();
}

void Threads::suspend(Thread& thread) {
  unload(thread);
  vacate(thread);
}

void Threads::end_slices() {
  for (Seat& seat : seats_) seat.slice_over = seat.thread.has_value();
}

void Threads::yield(Thread& thread) {
  if (!contended()) return;
  suspend(thread);
  make_runnable(thread);
}

void Threads::vacate(Thread& thread) {
  if (thread.cpu) seats_[*thread.cpu] = {};
  thread.cpu.reset();
  fill_seats();
}

void Threads::fill_seats() {
  for (unsigned cpu = 0; cpu < seats_.size() && !queue_.empty(); ++cpu) {
    if (seats_[cpu].thread) continue;
    threads_.at(queue_.front()).cpu = cpu;
    seats_[cpu].thread = queue_.front();
    queue_.pop_front();
  }
}

}  // namespace twinvm::process
