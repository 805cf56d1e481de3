#include "simulation/processor.h"

#include <deque>

#include "base/error.h"
#include "simulation/interpreter.h"
#include "simulation/scheduler.h"

namespace twinvm::simulation {
namespace {

class ToyVcpu final : public cpu::Vcpu {
 public:
  ToyVcpu(const ToySystem& system, ByteSpan memory, PageSet& written)
      : system_(system), interpreter_(system, memory, written, state_.regs) {}

  cpu::Exit run() override {
    constexpr Duration kLongestSlice = 1ms;
    Dice& dice = system_.dice;
    const ToySystem::Speed& speed = system_.speed;
    Fibre& thread = host().self();
    for (;;) {
      host().tick();
      const Instant now = host().now();
      if (thread.timer <= now) thread.timer = kNever, thread.kicked = true;
      if (std::exchange(thread.kicked, false) || dice.chance(speed.stray_kicks))
        return cpu::Kicked{};

      const Duration slice =
          std::min(dice.up_to(kLongestSlice), thread.timer - now) + dice.up_to(speed.latest_kick);
      const unsigned slowness = system_.slowness(host().core());
      std::optional<cpu::Exit> exit;
      Duration spent{};
      while (!exit && spent <= slice) {
        spent += slowness * (interpreter_.in_probe() ? speed.probe_instruction : speed.instruction);
        exit = interpreter_.step();
      }
      host().work(spent);
      if (exit) return std::move(*exit);
    }
  }

  bool settle() override { return true; }
  void abandon() override {}

  const cpu::Registers& regs() const override { return state_.regs; }
  const cpu::SpecialRegisters& special() const override { return state_.special; }
  cpu::Registers& edit_regs() override { return state_.regs; }
  cpu::SpecialRegisters& edit_special() override { return state_.special; }
  cpu::VectorState vector_state() const override { return state_.vector; }
  void set_vector_state(const cpu::VectorState& state) override { state_.vector = state; }
  cpu::Events events() const override { return state_.events; }
  cpu::CpuState save() override { return state_; }
  void restore(const cpu::CpuState& state) override { state_ = state; }

  void set_cpuid(const cpu::Cpuid& /*cpuid*/) override {}
  void set_xcr0(std::uint64_t components) override { state_.xcr0 = components; }
  void set_msr(std::uint32_t /*index*/, std::uint64_t /*value*/) override {}
  cpu::KernelSupport& kernel() override { fail("the toy processor runs no kernel"); }

 private:
  const ToySystem& system_;
  cpu::CpuState state_;
  Interpreter interpreter_;
};

/// Page faults would take longer than a run, so memory is used again.
std::vector<Bytes> spare_memory;

class ToyVm final : public cpu::Vm {
 public:
  ToyVm(const ToySystem& system, std::uint64_t limit, unsigned cpus) : system_(system) {
    if (spare_memory.empty()) spare_memory.emplace_back(limit + kSparePages * kPageSize);
    bytes_ = std::move(spare_memory.back());
    spare_memory.pop_back();
    memory_ = bytes_;
    std::ranges::fill(memory_.first(ToySystem::kRam), 0);
    std::ranges::fill(memory_.subspan(limit), 0);
    for (unsigned i = 0; i < cpus; ++i) cpus_.emplace_back(system, memory_, log_);
    system.machines.push_back(memory_.first(ToySystem::kRam));
  }

  ~ToyVm() override {
    std::erase_if(system_.machines, [this](ByteSpan ram) { return ram.data() == memory_.data(); });
    spare_memory.push_back(std::move(bytes_));
  }

  cpu::Vcpu& vcpu(unsigned index) override { return cpus_.at(index); }
  ByteSpan memory() const override { return memory_; }
  void add_ram(cpu::Pages /*pages*/) override {}

  void set_logging(bool /*on*/) override { log_.clear(); }
  PageSet read_log() override { return log_; }
  void clear_log(PageSet pages) override {
    pages.for_each([this](PageNumber page) { log_.erase(page); });
  }

  void drop_translations(cpu::Pages /*pages*/) override {}
  void drop_all_translations() override {}
  void prefer_huge_pages(cpu::Pages /*pages*/) override {}

  void discard(cpu::Pages pages) override { std::ranges::fill(pages.in(memory_), 0); }
  void wipe(PageNumber page) override { discard({page, page + 1}); }
  bool retire(PageNumber /*page*/) override { return true; }

  PageSet used(cpu::Pages pages) const override {
    static constexpr std::array<std::uint8_t, kPageSize> kZeros{};
    PageSet found;
    for (PageNumber page = pages.first; page < pages.end; ++page) {
      if (!same_bytes(cpu::Pages{page, page + 1}.in(memory_), kZeros)) found.insert(page);
    }
    return found;
  }

 private:
  const ToySystem& system_;
  Bytes bytes_;
  ByteSpan memory_;
  PageSet log_;
  std::deque<ToyVcpu> cpus_;
};

}  // namespace

std::unique_ptr<cpu::Vm> ToySystem::make_vm(std::uint64_t limit, unsigned cpus) const {
  return std::make_unique<ToyVm>(*this, limit, cpus);
}

}  // namespace twinvm::simulation
