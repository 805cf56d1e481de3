#include "backends/cpu/system.h"

#include <fmt/format.h>

#include "base/address.h"
#include "base/error.h"

namespace twinvm::cpu {

void System::adopt(Cpuid processor) {
  cpuid_ = std::move(processor);
  xsave_layout_ = XsaveLayout{cpuid_};
  if (xsave_layout_.size() > kPageSize) fail("the processor's XSAVE area is too large");
}

void System::adopt(Cpuid processor, const Cpuid& offered) {
  const auto missing = missing_features(processor, offered);
  if (!missing.empty()) {
    fail("the guest was started on a processor with features that this one lacks: {}",
         fmt::join(missing, ", "));
  }
  adopt(std::move(processor));
}

}  // namespace twinvm::cpu
