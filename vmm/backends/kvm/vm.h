#pragma once

#include <deque>

#include "backends/cpu/vm.h"
#include "backends/kvm/vcpu.h"
#include "base/mapping.h"

namespace twinvm::kvm {

class Vm final : public cpu::Vm {
 public:
  Vm(const System& system, std::uint64_t limit, unsigned cpus);

  cpu::Vcpu& vcpu(unsigned index) override { return cpus_.at(index); }
  ByteSpan memory() const override { return memory_.bytes(); }
  void add_ram(cpu::Pages pages) override;

  void set_logging(bool on) override;
  PageSet read_log() override;
  void clear_log(PageSet pages) override;

  void drop_translations(cpu::Pages pages) override;
  void drop_all_translations() override;

  void discard(cpu::Pages pages) override;
  void wipe(PageNumber page) override;
  bool retire(PageNumber page) override;
  PageSet used(cpu::Pages pages) const override;
  void prefer_huge_pages(cpu::Pages pages) override;

 private:
  /// Adds a slot, changes its logging, or removes it if it has no pages.
  void set_slot(std::uint32_t number, cpu::Pages pages);

  Mapping memory_;
  Fd fd_;
  std::deque<Vcpu> cpus_;
  std::vector<cpu::Pages> slots_;  ///< The first holds the spare pages.
  std::vector<Mapping> retired_;
  bool logging_ = false;
};

}  // namespace twinvm::kvm
