#pragma once

#include "engine/replica/platform.h"
#include "platforms/pc/configuration.h"

namespace twinvm::pc {

/// A kernel on a PC.
class PcGuest : public Guest {
 public:
  PcGuest(Configuration configuration, SymbolTable symbols)
      : configuration_(std::move(configuration)), symbols_(std::move(symbols)) {
    configuration_.kernel_sum = configuration_.plan.checksum();
  }

  Shape shape() const override;
  bool booted() const override { return true; }
  std::vector<std::string> devices() const override;
  std::unique_ptr<Platform> make_platform(Hardware& hardware, World& world) override;
  std::optional<VirtualAddress> locate(const Platform& platform, unsigned cpu,
                                       std::string_view symbol) override;
  std::vector<Area> areas(const Platform& platform, unsigned cpu) const override;
  std::vector<Symbol> symbols() const override { return symbols_.all(); }
  Bytes description() const override;

  const Configuration& configuration() const { return configuration_; }

 private:
  Configuration configuration_;
  SymbolTable symbols_;
};

/// Makes a PcGuest from its description.
std::unique_ptr<Guest> revive_pc(ByteView description);

/// Whether this host's KVM may keep shadow page tables. True unless it says that it does not.
bool host_may_shadow_page_tables();

}  // namespace twinvm::pc
