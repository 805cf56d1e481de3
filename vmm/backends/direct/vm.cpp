#include "backends/direct/vm.h"

#include "base/error.h"

namespace twinvm::direct {
namespace {

/// With more address spaces than this, they take turns in the sandboxes and fault their pages in.
constexpr std::size_t kMostSandboxes = 32;

void apply(Mappings& mappings, Thread& thread) {
  while (mappings.due()) {
    const int error = thread.perform(mappings.take_calls());
    if (error == 0) return;
    // Linux allows a process some 65,000 mappings. The guest faults back in what it still needs.
    if (error != ENOMEM) thread.lose("its process refuses a mapping");
    if (mappings.chunk_count() <= 1) fail("the host has no room for a replica's mappings");
    mappings.drop_all();
  }
}

}  // namespace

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
  refresh({0, ram_.end()});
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

void Vm::log_exactly(std::optional<PageNumber> page) {
  const Lock lock{mutex_};
  log_.exact = page;
}

void Vm::close(const PageSet& pages) {
  log_.close(pages, [&](std::span<const cpu::Pages> frames) {
    for (const cpu::Pages frame : frames) refresh(frame);
    enforce();
  });
}

void Vm::drop_translations(cpu::Pages pages) {
  const Lock lock{mutex_};
  refresh(pages);
  enforce();
}

void Vm::drop_all_translations() {
  const Lock lock{mutex_};
  for (Space& space : spaces_) space.mappings.drop_all();
  enforce();
}

void Vm::drop_translations_under(PhysicalAddress root) {
  const Lock lock{mutex_};
  for (Space& space : spaces_) {
    if (space.mappings.root() == root.value) space.mappings.refresh_all();
  }
  enforce();
}

void Vm::discard(cpu::Pages pages) {
  const Lock lock{mutex_};
  // In this order, or a running processor could write to a page that has been given back.
  refresh(pages);
  enforce();
  ram_.discard(pages);
  log_.forget(pages);
}

PageSet Vm::used(cpu::Pages pages) const {
  PageSet found;
  ram_.add_used(pages, found);
  return found;
}

Space& Vm::space_for(std::uint64_t cr3) {
  auto found = std::ranges::find(spaces_, cr3, [](Space& each) { return each.mappings.root(); });
  if (found == spaces_.end() && spaces_.size() < std::max(kMostSandboxes, cpus_.size())) {
    found = spaces_.emplace(spaces_.end(), ram_, log_);
  }
  while (found == spaces_.end() || (found->mappings.root() != cr3 && found->running != 0)) --found;
  spaces_.splice(spaces_.begin(), spaces_, found);
  found->mappings.set_root(cr3);
  return *found;
}

Vm::Entry::Entry(Vm& vm, unsigned cpu, std::uint64_t cr3) {
  const Lock lock{vm.mutex_};
  space_ = &vm.space_for(cr3);
  if (!space_->sandbox) {
    space_->sandbox.emplace(vm.ram_.file(), vm.cpus_.size(), vm.system_.cpuid().intercepts.cpuid);
  }
  apply(space_->mappings, space_->sandbox->thread(cpu));
  ++space_->running;
}

void Vm::admit(Space& space, VirtualAddress address, PageNumber page, bool write) {
  const Lock lock{mutex_};
  if (write && !log_.is_open(page)) log_.open(page);
  space.mappings.refresh(address);
}

void Vm::note_write(PageNumber page) {
  const Lock lock{mutex_};
  if (!log_.is_open(page)) log_.open(page);
}

void Vm::revive() {
  const Lock lock{mutex_};
  for (Space& space : spaces_) {
    if (!space.sandbox || !space.sandbox->lost()) continue;
    for (Vcpu& cpu : cpus_) cpu.leave_sandbox();
    space.sandbox.reset();
    space.mappings.drop_all();
  }
}

void Vm::refresh(cpu::Pages pages) {
  for (Space& space : spaces_) space.mappings.refresh(pages);
}

void Vm::enforce() {
  for (Space& space : spaces_) {
    try {
      if (space.running != 0) apply(space.mappings, space.sandbox.value().helper());
    } catch (const Lost&) {
      // Then it runs no more, and its processors will say so.
    }
  }
}

}  // namespace twinvm::direct
