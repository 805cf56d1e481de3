#include "simulation/guest.h"

#include <asm/processor-flags.h>
#include <poll.h>

#include <csignal>

#include "base/format/serial.h"
#include "simulation/processor.h"

namespace twinvm::simulation {
namespace {

class ToyPlatform final : public Platform {
 public:
  ToyPlatform(const ToyGuest& guest, Hardware& hardware, World& world)
      : guest_(guest), hardware_(hardware), world_(world), threads_(guest.programs.size()) {
    hardware.memory.add({{}, ToySystem::kRam});
  }

  void load() override {
    for (unsigned cpu = 0; cpu < threads_.size(); ++cpu) {
      const PhysicalAddress base{cpu * Program::kSize};
      copy_bytes(guest_.programs[cpu].image, hardware_.memory.edit(base, Program::kSize));
      hardware_.vcpu(cpu).edit_regs() = {.rip = base.value, .rflags = X86_EFLAGS_IF};
      hardware_.vcpu(cpu).edit_special().cs.l = 1;
    }
  }

  void handle(unsigned cpu, const cpu::Exit& exit) override {
    const auto* port = std::get_if<cpu::PortAccess>(&exit);
    if (port == nullptr || !port->write) return crash();
    if (const auto kind = x86::trap_at_port(port->port)) {
      const Reply reply = world_.call({.op = Op::random});
      return x86::deliver(hardware_.finish_trap(cpu, *kind), reply.result,
                          hardware_.vcpu(cpu).edit_regs());
    }
    lease_end_ = guest_.lease == 0s ? kNever : now() + guest_.lease;
    threads_[cpu] = {.service = static_cast<Service>(port->port)};
    serve(cpu);
  }

  void attend() override {
    for (const OutsideEvent event :
         load_all<OutsideEvent>(world_.call({.op = Op::take_events}).data)) {
      outcome_ = Outcome{status::kSignalBase + event.value};
    }
    const Instant time = now();
    // Like an interrupt's handler, it leaves a trace in memory.
    store(hardware_.memory.edit(PhysicalAddress{ToySystem::kRam - kPageSize}, kPageSize), 0, time);
    next_tick_ = time + guest_.tick;
    for (Thread& thread : threads_) thread.retries = thread.waits();
  }

  Wakeup wakeup() const override {
    Wakeup wakeup{guest_.tick == 0s ? kNever : next_tick_};
    for (unsigned cpu = 0; cpu < threads_.size(); ++cpu) {
      if (!threads_[cpu].waits() || threads_[cpu].retries) continue;
      wakeup.deadline = std::min(wakeup.deadline, threads_[cpu].until);
      if (threads_[cpu].service == Service::read)
        wakeup.interests.push_back({handle_of(cpu), POLLIN});
    }
    return wakeup;
  }

  bool prepare(unsigned cpu) override {
    if (std::exchange(threads_[cpu].retries, false)) serve(cpu);
    return busy(cpu);
  }

  bool has_pending(unsigned cpu) const override { return threads_[cpu].retries; }
  bool busy(unsigned cpu) const override { return !outcome_ && !threads_[cpu].service; }
  // No program uses the lease, but what a revocation says must come to be the same in all replicas.
  Instant lease_end() const override { return lease_end_; }
  std::optional<std::uint32_t> uses_of_lease(unsigned cpu) const override {
    const cpu::Registers& regs = hardware_.vcpu(cpu).regs();
    return regs.rip % 3 == 0 ? std::nullopt : std::optional<std::uint32_t>{regs.rax};
  }
  void limit_lease(std::uint32_t uses) override {
    ++guest_.revocations;
    lease_end_ = kNever;
    revoked_ = revoked_ * 31 + uses;
  }

  bool dies_at_once_of(int /*signal*/) const override { return true; }
  const std::optional<Outcome>& outcome() const override { return outcome_; }
  Bytes save() const override {
    return serialise(threads_, next_tick_, lease_end_, revoked_, outcome_);
  }
  void restore(ByteView state) override {
    deserialise(state, threads_, next_tick_, lease_end_, revoked_, outcome_);
  }
  void pages_replaced(std::span<const PageNumber> /*pages*/) override {}

  std::optional<ProbeWindow> probe_window(unsigned /*cpu*/,
                                          VirtualAddress /*site*/) const override {
    return ProbeWindow{VirtualAddress{hardware_.memory.probe_table().value}};
  }

 private:
  struct Thread {
    std::optional<Service> service;  ///< That it is in.
    std::uint64_t done = 0;          ///< Bytes.
    Instant until = kNever;
    bool retries = false;

    bool waits() const { return service && service != Service::end; }
    void serialize(auto& archive) { archive(service, done, until, retries); }
  };

  Instant now() { return Instant{Duration{world_.call({.op = Op::clock}).result}}; }
  void crash() { outcome_ = Outcome{status::kSignalBase + SIGSEGV}; }

  void serve(unsigned cpu) {
    Thread& thread = threads_[cpu];
    cpu::Registers& regs = hardware_.vcpu(cpu).edit_regs();
    bool finished = false;
    switch (thread.service.value()) {
      case Service::read:
      case Service::write: finished = transfer(cpu, regs); break;
      case Service::effect: {
        const Reply reply = world_.call(
            {.op = Op::make_node, .handle = handle_of(cpu), .data = copy_of(bytes_of(regs.rax))});
        finished = reply.result >= 0;
        if (finished) regs.rax += twinvm::load<std::uint64_t>(reply.data);
        break;
      }
      case Service::sleep:
        if (thread.until == kNever) thread.until = now() + 1us * (regs.rcx & UINT32_MAX);
        if (now() >= thread.until) thread = {};
        return;
      case Service::end:
        if (std::ranges::count(threads_, Service::end, &Thread::service) == std::ssize(threads_))
          outcome_ = Outcome{};
        return;
      default: return crash();
    }
    if (finished) {
      thread = {};
    } else if (thread.service != Service::read) {
      thread.until = now() + 1ms;
    }
  }

  bool transfer(unsigned cpu, const cpu::Registers& regs) {
    Thread& thread = threads_[cpu];
    while (thread.done < regs.rcx) {
      const PhysicalAddress at{regs.rsi + thread.done};
      const ByteView rest = hardware_.memory.view(at, regs.rcx - thread.done);
      if (rest.empty()) return crash(), false;
      const bool reads = thread.service == Service::read;
      const Reply reply = world_.call(
          reads ? Request{Op::read, handle_of(cpu), {std::ssize(rest)}}
                : Request{.op = Op::write, .handle = handle_of(cpu), .data = copy_of(rest)});
      if (reply.result <= 0) return false;
      if (reads) copy_bytes(reply.data, hardware_.memory.edit(at, reply.data.size()));
      thread.done += reply.result;
    }
    return true;
  }

  const ToyGuest& guest_;
  Hardware& hardware_;
  World& world_;
  std::vector<Thread> threads_;
  Instant next_tick_;
  Instant lease_end_ = kNever;
  std::uint32_t revoked_ = 0;
  std::optional<Outcome> outcome_;
};

}  // namespace

ToyGuest::ToyGuest(Dice& dice, unsigned cpus, bool unstable, Duration its_tick)
    : tick(its_tick), lease(dice.one_of<Duration>({0ms, 200us, 3ms})) {
  for (unsigned cpu = 0; cpu < cpus; ++cpu) {
    programs.emplace_back(dice, cpu * Program::kSize, unstable && cpu == 0);
  }
}

Shape ToyGuest::shape() const { return {static_cast<unsigned>(programs.size()), ToySystem::kRam}; }

std::unique_ptr<Platform> ToyGuest::make_platform(Hardware& hardware, World& world) {
  return std::make_unique<ToyPlatform>(*this, hardware, world);
}

}  // namespace twinvm::simulation
