#include "backends/hosts/hosts.h"

#include <sys/resource.h>

#include "backends/cpu/tiny_machine.h"
#include "backends/direct/system.h"
#include "backends/kvm/trial.h"
#include "backends/nested/host.h"
#include "base/cores.h"
#include "base/error.h"
#include "base/letter_case.h"

namespace twinvm::hosts {
namespace {

constexpr std::array kKindNames{"auto", "native", "direct", "nested"};

Kind from_environment() {
  const char* text =
      std::getenv("TWINVM_HOST");  // NOLINT(concurrency-mt-unsafe): none is ever set.
  try {
    return text != nullptr && *text != '\0' ? parse(text) : Kind::automatic;
  } catch (const Error& error) {
    fail("TWINVM_HOST: {}", error.what());
  }
}

/// On bare metal KVM has the hardware to itself, and its log bits and huge pages are the cheaper.
/// In a virtual machine each of its exits goes through the outer hypervisor, or through software.
bool kvm_is_faster() {
  return (cpu::ask_processor(cpu::leaf::kFeatures).ecx & cpu::kHasHypervisor) == 0;
}

Kind fall_back_to_nested(std::string_view reason) {
  say(fmt::format("using the nested host, which is slower: {} (see twinvm doctor)", reason));
  return Kind::nested;
}

Kind find_by_trying(Need need, const std::optional<cpu::Cpuid>& processor) {
  if (need != Need::program) {
    const cpu::Obstacle obstacle = need == Need::kernel ? kvm::try_kernel() : kvm::try_access();
    return obstacle ? fall_back_to_nested(*obstacle) : Kind::native;
  }
  if (kvm_is_faster() && !kvm::try_access()) return Kind::native;
  const cpu::Obstacle direct = try_direct(processor);
  if (!direct) return Kind::direct;
  const cpu::Obstacle kvm = kvm::try_access();
  return kvm ? fall_back_to_nested(fmt::format("{}, and {}", *kvm, *direct)) : Kind::native;
}

}  // namespace

Kind parse(std::string_view text) {
  const auto* const found = std::ranges::find(kKindNames, lowered(std::string{text}));
  if (found == kKindNames.end()) {
    fail("'{}' is not a host; the hosts are auto, direct, native and nested", text);
  }
  return static_cast<Kind>(found - kKindNames.begin());
}

Kind choose(Kind wanted, Need need, const std::optional<cpu::Cpuid>& processor) {
  if (wanted == Kind::automatic && need == Need::program) wanted = from_environment();
  if (nested::inside()) return wanted == Kind::direct ? wanted : Kind::native;
  return wanted == Kind::automatic ? find_by_trying(need, processor) : wanted;
}

std::string_view name_of(Kind host) {
  if (nested::inside()) host = Kind::nested;
  return kKindNames.at(static_cast<std::size_t>(host == Kind::automatic ? Kind::native : host));
}

std::unique_ptr<cpu::System> open(Kind host) {
  keep_to_one_kind_of_core();
  if (host == Kind::direct) return std::make_unique<direct::System>();
  return std::make_unique<kvm::System>();
}

cpu::Obstacle try_direct(const std::optional<cpu::Cpuid>& processor) {
  // A guest may by default have as much RAM as the host.
  const auto ram = static_cast<rlim_t>(::sysconf(_SC_PHYS_PAGES)) * kPageSize;
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < 2 * ram) {
    return "ulimit -f leaves the direct back end no room for a guest's RAM";
  }
  try {
    direct::System system;
    if (processor) system.imitate(*processor);
    cpu::TinyMachine{system, 3}.run_to_store();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace twinvm::hosts
