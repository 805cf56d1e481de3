#pragma once

#include "platforms/process/process.h"
#include "platforms/process/program.h"

namespace twinvm::process {

/// Stands in for the kernel under one Linux process.
class ProcessPlatform final : public Platform {
 public:
  ProcessPlatform(const Invocation& invocation, Shape shape, Hardware& hardware, World& world)
      : invocation_(invocation),
        hardware_(hardware),
        process_(hardware, world, shape.memory_limit) {}

  const Process& process() const { return process_; }
  Process& process() { return process_; }

  void load() override;
  void handle(unsigned cpu, const cpu::Exit& exit) override;
  std::optional<cpu::Registers> registers_at_exit(unsigned cpu) const override;
  void attend() override;
  Wakeup wakeup() const override;
  bool prepare(unsigned cpu) override;
  bool has_pending(unsigned cpu) const override;
  bool busy(unsigned cpu) const override { return process_.threads.on(cpu) != nullptr; }
  bool pass_on(unsigned cpu, PageNumber page, MemoryError error) override;
  bool dies_at_once_of(int signal) const override;
  const std::optional<Outcome>& outcome() const override { return process_.outcome; }
  Bytes save() const override;
  void restore(ByteView state) override;
  void upgrade() override;
  void note_trap(PhysicalAddress address, ByteView trap) override {
    process_.memory.cache().note_trap(address, trap);
  }
  std::optional<VirtualAddress> invalid_instruction(unsigned cpu) const override {
    return process_.cpus.invalid_instruction(cpu);
  }
  void pages_replaced(std::span<const PageNumber> pages) override;
  std::optional<ProbeWindow> probe_window(unsigned cpu, VirtualAddress site) const override;

 private:
  void step(const std::function<void()>& work);
  bool serve(unsigned cpu, Thread& thread, const cpu::PortAccess& access);
  void take_events();
  void retry_calls(Instant now);
  void signal_waiting_threads();
  bool idle() const;
  void schedule(unsigned cpu);

  const Invocation& invocation_;
  Hardware& hardware_;
  Process process_;
};

}  // namespace twinvm::process
