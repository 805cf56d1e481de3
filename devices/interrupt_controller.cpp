#include "devices/interrupt_controller.h"

#include "base/error.h"
#include "devices/apic_registers.h"
#include "devices/layout.h"

namespace twinvm::devices {
namespace {

bool reaches(const InterruptMessage& message, const LocalApic* sender, const LocalApic& target) {
  using Shorthand = InterruptMessage::Shorthand;
  switch (message.shorthand) {
    case Shorthand::self: return &target == sender;
    case Shorthand::all: return true;
    case Shorthand::others: return &target != sender;
    default: return target.addressed_by(message);
  }
}

}  // namespace

InterruptController::InterruptController(unsigned cpus) {
  if (cpus < 1 || cpus > kMostCpus) fail("a PC has 1 to {} CPUs, not {}", kMostCpus, cpus);
  for (unsigned cpu = 0; cpu < cpus; ++cpu) apics_.emplace_back(cpu);
}

bool InterruptController::claims(PhysicalAddress address) {
  return kLocalApicRange.contains(address) || kIoApicRange.contains(address);
}

std::uint32_t InterruptController::read(unsigned cpu, PhysicalAddress address, GuestTime now) {
  if (kIoApicRange.contains(address)) return io_apic_.read(address.page_offset());
  return apics_[cpu].read(address.page_offset(), now);
}

void InterruptController::write(unsigned cpu, PhysicalAddress address, std::uint32_t value,
                                GuestTime now) {
  if (kIoApicRange.contains(address)) {
    io_apic_.write(address.page_offset(), value);
  } else {
    const LocalApic::Sent sent = apics_[cpu].write(address.page_offset(), value, now);
    if (const auto* message = std::get_if<InterruptMessage>(&sent)) deliver(*message, &apics_[cpu]);
    if (const auto* end = std::get_if<LocalApic::EndOfInterrupt>(&sent)) {
      io_apic_.end_interrupt(end->vector);
    }
  }
  drain_io_apic();
}

bool InterruptController::needs_time(PhysicalAddress address) {
  const std::uint64_t offset = address - kLocalApicRange.first;
  return offset == apic::kTimerVector || offset == apic::kInitialCount ||
         offset == apic::kCurrentCount || offset == apic::kDivider;
}

void InterruptController::set_line(unsigned irq, bool level) {
  pic_.set_line(irq, level);
  io_apic_.set_line(irq == kPitIrq ? kPitPin : irq, level);
  drain_io_apic();
}

void InterruptController::pulse(unsigned irq) {
  set_line(irq, true);
  set_line(irq, false);
}

void InterruptController::send(Msi msi) {
  if (const auto message = InterruptMessage::from_msi(msi)) deliver(*message);
}

void InterruptController::advance(GuestTime now) {
  for (LocalApic& apic : apics_) apic.advance(now);
}

GuestTime InterruptController::deadline() const {
  GuestTime earliest = kNoDeadline;
  for (const LocalApic& apic : apics_) earliest = std::min(earliest, apic.deadline());
  return earliest;
}

bool InterruptController::has_interrupt(unsigned cpu) const {
  return has_pic_interrupt(cpu) || apics_[cpu].has_interrupt();
}

std::uint8_t InterruptController::acknowledge(unsigned cpu) {
  return has_pic_interrupt(cpu) ? pic_.acknowledge() : apics_[cpu].acknowledge();
}

bool InterruptController::has_pic_interrupt(unsigned cpu) const {
  return (apics_[cpu].passes_pic() || (cpu == 0 && io_apic_.passes_pic())) && pic_.interrupt();
}

void InterruptController::deliver(const InterruptMessage& message, const LocalApic* sender) {
  LocalApic* idlest = nullptr;
  for (LocalApic& apic : apics_) {
    if (!reaches(message, sender, apic)) continue;
    if (message.delivery != InterruptMessage::Delivery::lowest_priority) {
      apic.accept(message);
    } else if (apic.enabled() &&
               (idlest == nullptr || apic.processor_priority() < idlest->processor_priority())) {
      idlest = &apic;
    }
  }
  if (idlest != nullptr) idlest->accept(message);
}

void InterruptController::drain_io_apic() {
  while (const auto message = io_apic_.take_message()) deliver(*message);
}

}  // namespace twinvm::devices
