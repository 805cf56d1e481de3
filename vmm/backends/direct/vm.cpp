#include "backends/direct/vm.h"

#include "base/error.h"

namespace twinvm::direct {

Vm::Vm(const System& system, std::uint64_t limit, unsigned cpus) : system_(system), ram_(limit) {
  if (cpus > Sandbox::kMostCpus) {
    fail("the direct back end has room for {} processors, not {}", Sandbox::kMostCpus, cpus);
  }
  for (unsigned index = 0; index < cpus; ++index) cpus_.emplace_back(*this, index);
}

void Vm::set_logging(bool on) {
  const Lock lock{mutex_};
  logging_ = on;
  log_.reset();
  mappings_.refresh(cpu::Pages{0, ram_.end()});
  if (on) close(used({0, ram_.end()}));
}

PageSet Vm::read_log() {
  const Lock lock{mutex_};
  return logging_ ? log_.read() : PageSet{};
}

void Vm::clear_log(PageSet pages) {
  const Lock lock{mutex_};
  if (logging_) close(pages);
}

void Vm::close(const PageSet& pages) {
  log_.close(pages, [&](std::span<const cpu::Pages> frames) {
    for (const cpu::Pages frame : frames) mappings_.refresh(frame);
    enforce();
  });
}

void Vm::drop_translations(cpu::Pages pages) {
  const Lock lock{mutex_};
  mappings_.refresh(pages);
  enforce();
}

void Vm::drop_all_translations() {
  const Lock lock{mutex_};
  mappings_.drop_all();
  enforce();
}

void Vm::discard(cpu::Pages pages) {
  const Lock lock{mutex_};
  // In this order, or a running processor could write to a page that has been given back.
  mappings_.refresh(pages);
  enforce();
  ram_.discard(pages);
  log_.forget(pages);
}

PageSet Vm::used(cpu::Pages pages) const {
  PageSet found;
  ram_.add_used(pages, found);
  return found;
}

Vm::Entry::Entry(Vm& vm, unsigned cpu, std::uint64_t cr3) : vm_(vm) {
  const Lock lock{vm.mutex_};
  if (!vm.sandbox_) {
    vm.sandbox_.emplace(vm.ram_.file(), vm.cpus_.size(), vm.system_.cpuid().intercepts.cpuid);
  }
  vm.mappings_.set_root(cr3);
  vm.apply(vm.sandbox_->thread(cpu));
  ++vm.running_;
}

void Vm::admit(VirtualAddress address, PageNumber page, bool write) {
  const Lock lock{mutex_};
  if (write && !log_.is_open(page)) log_.open(page);
  mappings_.refresh(address);
}

void Vm::note_write(PageNumber page) {
  const Lock lock{mutex_};
  if (!log_.is_open(page)) log_.open(page);
}

void Vm::revive() {
  const Lock lock{mutex_};
  if (!sandbox_ || !sandbox_->lost()) return;
  for (Vcpu& cpu : cpus_) cpu.leave_sandbox();
  sandbox_.reset();
  mappings_.drop_all();
}

void Vm::enforce() {
  try {
    if (running_ != 0) apply(sandbox().helper());
  } catch (const Lost&) {
    // Then it runs no more, and its processors will say so.
  }
}

void Vm::apply(Thread& thread) {
  while (mappings_.due()) {
    const int error = thread.perform(mappings_.take_calls());
    if (error == 0) return;
    // Linux allows a process some 65,000 mappings. The guest faults back in what it still needs.
    if (error != ENOMEM) thread.lose("its process refuses a mapping");
    if (mappings_.chunk_count() <= 1) fail("the host has no room for a replica's mappings");
    mappings_.drop_all();
  }
}

}  // namespace twinvm::direct
