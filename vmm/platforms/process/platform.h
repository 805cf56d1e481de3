#pragma once

#include "platforms/process/program.h"
#include "platforms/process/tree.h"

namespace twinvm::process {

/// Stands in for the kernel under a tree of Linux processes.
class ProcessPlatform final : public Platform {
 public:
  ProcessPlatform(const Invocation& invocation, Shape shape, Hardware& hardware, World& world)
      : invocation_(invocation), hardware_(hardware), tree_(hardware, world, shape.memory_limit) {}

  const ProcessTree& tree() const { return tree_; }
  ProcessTree& tree() { return tree_; }

  void load() override;
  void handle(unsigned cpu, const cpu::Exit& exit) override;
  std::optional<cpu::Registers> registers_at_exit(unsigned cpu) const override;
  void attend() override;
  Wakeup wakeup() const override;
  bool prepare(unsigned cpu) override;
  bool has_pending(unsigned cpu) const override;
  bool busy(unsigned cpu) const override { return tree_.scheduler.on(cpu) != nullptr; }
  std::optional<Occupant> occupant(unsigned cpu) const override;
  bool pass_on(unsigned cpu, PageNumber page, MemoryError error) override;
  bool dies_at_once_of(int signal) const override;
  const std::optional<Outcome>& outcome() const override { return tree_.outcome; }
  Bytes save() const override;
  void restore(ByteView state) override;
  void upgrade() override;
  void note_trap(PhysicalAddress address, ByteView trap) override {
    tree_.memory.cache.note_trap(address, trap);
  }
  std::optional<VirtualAddress> invalid_instruction(unsigned cpu) const override {
    return tree_.cpus.faulting_instruction(cpu, x86::exception::kInvalidOpcode);
  }
  void pages_replaced(std::span<const PageNumber> pages) override;
  std::optional<ProbeWindow> probe_window(unsigned cpu, VirtualAddress site) const override;
  bool is_fixed_code(unsigned cpu, VirtualAddress site) const override;

  void set_repeatable(bool repeatable) override { tree_.shortcuts.promises_writes = repeatable; }
  Instant lease_end() const override { return tree_.shortcuts.lease_end(); }
  std::optional<std::uint32_t> uses_of_lease(unsigned cpu) const override;
  void limit_lease(std::uint32_t uses) override { tree_.shortcuts.limit_lease(uses); }

 private:
  void step(std::optional<unsigned> cpu, const std::function<void()>& work);
  void settle();
  bool serve(unsigned cpu, Thread& thread, const cpu::PortAccess& access);

  void schedule(unsigned cpu);
  bool in_routine(unsigned cpu) const;

  const Invocation& invocation_;
  Hardware& hardware_;
  ProcessTree tree_;
};

}  // namespace twinvm::process
