#include "quirks/back_end.h"

#include <atomic>
#include <deque>
#include <utility>

#include "backends/cpu/vm.h"

namespace twinvm::quirks {
namespace {

using namespace cpu;

class QuirkyVcpu final : public Vcpu {
 public:
  QuirkyVcpu(Vcpu& real, ByteSpan ram, const Quirk& quirk, std::uint64_t seed)
      : real_(real), quirk_(quirk), dice_(seed), moment_{real, ram, dice_} {}

  Exit run() override {
    if (quirk_.before_run) quirk_.before_run(moment_);
    has_run_ = true;
    return real_.run();
  }

  bool settle() override {
    if (!real_.settle()) return false;
    if (std::exchange(has_run_, false) && quirk_.when_stopped) quirk_.when_stopped(moment_);
    return real_.settle();
  }

  void set_cpuid(const Cpuid& cpuid) override { real_.set_cpuid(cpuid); }
  void abandon() override { real_.abandon(); }
  const Registers& regs() const override { return real_.regs(); }
  const SpecialRegisters& special() const override { return real_.special(); }
  Registers& edit_regs() override { return real_.edit_regs(); }
  SpecialRegisters& edit_special() override { return real_.edit_special(); }
  VectorState vector_state() const override { return real_.vector_state(); }
  void set_vector_state(const VectorState& state) override { real_.set_vector_state(state); }
  void set_xcr0(std::uint64_t components) override { real_.set_xcr0(components); }
  void set_msr(std::uint32_t index, std::uint64_t value) override { real_.set_msr(index, value); }
  Events events() const override { return real_.events(); }
  CpuState save() override { return real_.save(); }
  void restore(const CpuState& state) override { real_.restore(state); }
  void stop_when_interruptible(bool wanted) override { real_.stop_when_interruptible(wanted); }
  KernelSupport& kernel() override { return real_.kernel(); }

 private:
  Vcpu& real_;
  const Quirk& quirk_;
  std::mt19937_64 dice_;
  Quirk::Moment moment_;
  bool has_run_ = false;
};

class QuirkyVm final : public Vm {
 public:
  QuirkyVm(std::unique_ptr<Vm> real, unsigned cpus, const Quirk& quirk, std::uint64_t seed)
      : real_(std::move(real)) {
    for (unsigned index = 0; index < cpus; ++index)
      cpus_.emplace_back(real_->vcpu(index), real_->memory(), quirk, seed + index);
  }

  Vcpu& vcpu(unsigned index) override { return cpus_.at(index); }
  ByteSpan memory() const override { return real_->memory(); }
  void add_ram(Pages pages) override { real_->add_ram(pages); }
  void set_logging(bool on) override { real_->set_logging(on); }
  PageSet read_log() override { return real_->read_log(); }
  void clear_log(PageSet pages) override { real_->clear_log(std::move(pages)); }
  void drop_translations(Pages pages) override { real_->drop_translations(pages); }
  void drop_all_translations() override { real_->drop_all_translations(); }
  void discard(Pages pages) override { real_->discard(pages); }
  void wipe(PageNumber page) override { real_->wipe(page); }
  bool retire(PageNumber page) override { return real_->retire(page); }
  PageSet used(Pages pages) const override { return real_->used(pages); }
  void prefer_huge_pages(Pages pages) override { real_->prefer_huge_pages(pages); }

 private:
  std::unique_ptr<Vm> real_;
  std::deque<QuirkyVcpu> cpus_;
};

class QuirkySystem final : public System {
 public:
  QuirkySystem(std::unique_ptr<System> real, Quirk quirk, std::uint64_t seed)
      : real_(std::move(real)), quirk_(std::move(quirk)), seed_(seed) {}

  void choose(Level level, bool booted) override {
    real_->choose(level, booted);
    adopt(real_->cpuid());
  }

  void imitate(const Cpuid& processor) override {
    real_->imitate(processor);
    adopt(real_->cpuid());
  }

  unsigned address_bits() const override {
    return quirk_.address_bits.value_or(real_->address_bits());
  }

  std::unique_ptr<Vm> make_vm(std::uint64_t limit, unsigned cpus) const override {
    return std::make_unique<QuirkyVm>(real_->make_vm(limit, cpus), cpus, quirk_,
                                      seed_.fetch_add(cpus));
  }

 private:
  std::unique_ptr<System> real_;
  Quirk quirk_;
  mutable std::atomic<std::uint64_t> seed_;
};

}  // namespace

std::unique_ptr<cpu::System> with_quirk(std::unique_ptr<cpu::System> real, Quirk quirk,
                                        std::uint64_t seed) {
  return std::make_unique<QuirkySystem>(std::move(real), std::move(quirk), seed);
}

}  // namespace twinvm::quirks
