// TwinVM on a back end that imitates what real processors do and emulated ones do not.
//
//   quirky QUIRK SEED FOLDER boot MEMORY KERNEL [INITRD [ARGUMENTS]]
//   quirky QUIRK SEED FOLDER resume DIR
//
// The report and the events go into FOLDER. At the end it says how often a quirk had its chance.

#include <asm/processor-flags.h>
#include <sched.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "backends/cpu/xsave_layout.h"
#include "backends/x86/paging.h"
#include "base/cores.h"
#include "base/error.h"
#include "base/units.h"
#include "quirks/back_end.h"
#include "tools/launch/boot.h"
#include "tools/launch/resume.h"

namespace twinvm::quirks {
namespace {

using namespace x86::paging;
using Moment = Quirk::Moment;

std::atomic<std::uint64_t>& chances() {
  static std::atomic<std::uint64_t> count;
  return count;
}

bool is_paging(const Moment& now) {
  return (now.vcpu.special().cr4 & X86_CR4_PAE) != 0 && (now.vcpu.special().cr0 & X86_CR0_PG) != 0;
}

/// Speculation may walk to any page of user mode.
void touch_tables(const Moment& now, PhysicalAddress table, unsigned level) {
  if (!fits(table.value, kPageSize, now.ram.size())) return;
  for (unsigned index = 0; index < (level == kRootLevel ? kEntries / 2 : kEntries); ++index) {
    const std::size_t at = table.value + index * sizeof(Entry);
    const auto entry = load<Entry>(now.ram, at);
    if ((entry & (kPresent | kUser)) != (kPresent | kUser)) continue;
    if (level == 0) ++chances();
    if ((entry & kAccessed) == 0 && now.dice() % 2 == 0) store(now.ram, at, entry | kAccessed);
    if (level != 0 && (entry & kHuge) == 0) touch_tables(now, frame_of(entry), level - 1);
  }
}

ByteSpan at_address(const Moment& now, std::uint64_t address, std::size_t size) {
  PhysicalAddress place = frame_of(now.vcpu.special().cr3);
  for (unsigned level = kRootLevel;; --level) {
    if (!fits(place.value, kPageSize, now.ram.size())) return {};
    const auto entry = load<Entry>(
        now.ram, place.value + index_of(VirtualAddress{address}, level) * sizeof(Entry));
    if ((entry & kPresent) == 0) return {};
    place = frame_of(entry);
    if (level != 0 && (entry & kHuge) == 0) continue;
    const std::uint64_t start = round_down(place.value, span_of(level)) + address % span_of(level);
    return fits(start, size, now.ram.size()) ? now.ram.subspan(start, size) : ByteSpan{};
  }
}

/// An XSAVE that has just run may call an unused x87 unit in use, or not. Only an exit right after
/// it gives the chance, so there is none unless the monitor has made one.
void vary_xsave(const Moment& now) {
  constexpr std::string_view kXsave = "\x48\x0f\xae\x27";
  constexpr std::size_t kExitSize = 2;
  const cpu::Registers& regs = now.vcpu.regs();
  if (text_of(at_address(now, regs.rip - kExitSize - kXsave.size(), kXsave.size())) != kXsave)
    return;
  const ByteSpan in_use = at_address(now, regs.rdi + offsetof(cpu::VectorState, in_use), 1);
  if (in_use.empty() || now.vcpu.vector_state().x87_tags != 0) return;
  in_use[0] ^= now.dice() % 2 * cpu::VectorState::kX87;
  ++chances();
}

/// As after a fault that the host has served. The next instruction clears it, unless an interrupt
/// comes first.
void set_resume_flag(const Moment& now) {
  if (now.vcpu.special().ss.dpl != 0 || now.dice() % 2 == 0) return;
  now.vcpu.edit_regs().rflags |= X86_EFLAGS_RF;
  ++chances();
}

void clear_resume_flag(const Moment& now) {
  if ((now.vcpu.regs().rflags & X86_EFLAGS_RF) == 0 || now.vcpu.events().interrupt.injected != 0 ||
      now.vcpu.taking_exception())
    return;
  now.vcpu.edit_regs().rflags &= ~X86_EFLAGS_RF;
}

/// The second core is an efficiency core, whose last bit of an approximation is another.
Quirk::Hook make_hybrid(const std::filesystem::path& devices, bool tells) {
  const std::vector<unsigned> cores = usable_cores();
  for (const auto& [kind, core] : {std::pair{"cpu_core", cores.at(0)}, {"cpu_atom", cores.at(1)}}) {
    std::filesystem::create_directories(devices / kind);
    std::ofstream{devices / kind / "cpus"} << core << '\n';
  }
  if (tells) keep_to_one_kind_of_core(devices);
  return [efficient = cores[1]](const Moment& now) {
    ++chances();
    if (::sched_getcpu() != static_cast<int>(efficient) || now.vcpu.special().ss.dpl != 0) return;
    cpu::VectorState state = canonical(now.vcpu.vector_state());
    state.xmm.back().front() |= 1;
    now.vcpu.set_vector_state(state);
  };
}

Quirk make_quirk(const std::string& name, const std::filesystem::path& folder) {
  if (name == "accessed") {
    return {[](const Moment& now) {
      if (is_paging(now)) touch_tables(now, frame_of(now.vcpu.special().cr3), kRootLevel);
    }};
  }
  if (name == "xsave") return {.when_stopped = vary_xsave};
  if (name == "resume-flag") return {clear_resume_flag, set_resume_flag};
  if (name == "hybrid" || name == "hidden-hybrid") return {make_hybrid(folder, name == "hybrid")};
  if (name == "narrow") return {.address_bits = 36};
  fail("there is no quirk '{}'", name);
}

int run(std::vector<std::string> words) {
  words.resize(8);
  const std::filesystem::path folder = words[2];
  launch::RunOptions options{
      .report = folder / "report", .events = folder / "events", .core = "none"};
  options.open_host = [quirk = make_quirk(words[0], folder), seed = parse_number(words[1])](
                          hosts::Kind kind) { return with_quirk(hosts::open(kind), quirk, seed); };
  if (words[3] == "resume") return launch::resume({.run = options, .directory = words[4]});
  options.memory = parse_size(words[4]);
  options.machine.interval = 10ms;
  return launch::boot({.run = options, .kernel = words[5], .initrd = words[6], .append = words[7]});
}

}  // namespace
}  // namespace twinvm::quirks

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    const int status = twinvm::quirks::run({argv + 1, argv + argc});
    twinvm::say(fmt::format("{} chances", twinvm::quirks::chances().load()));
    return status;
  } catch (const std::exception& error) {
    twinvm::say(error.what());
    return twinvm::status::kFailure;
  }
}
