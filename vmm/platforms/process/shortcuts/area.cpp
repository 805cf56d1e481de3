#include "platforms/process/shortcuts/area.h"

#include <sys/mman.h>

#include "backends/x86/emitter.h"
#include "platforms/process/memory/address_space.h"

extern "C" const std::uint8_t twinvm_routines_start[];
extern "C" const std::uint8_t twinvm_routines_end[];

namespace twinvm::process {
namespace {

using namespace std::string_view_literals;

/// The code around a SYSCALL in glibc, with `?` for any byte. The jump replaces one whole
/// instruction, and the SYSCALL stays, so a thread that waits there is where unwinders expect it.
struct Wrapper {
  std::string_view before;  ///< Up to the end of the SYSCALL.
  std::string_view after;
  std::size_t replaced = 0;  ///< Where in `before` that instruction starts,
  std::size_t size = 5;      ///< and how long it is.
};

constexpr std::string_view kCheckOfResult = "\x48\x3d\x00\xf0\xff\xff"sv;

/// By Shortcut.
constexpr std::array kWrappers{
    Wrapper{"\x80\x3d????\x00\x74?\x31\xc0\x0f\x05"sv, kCheckOfResult, 0, 7},
    Wrapper{"\x00\x74?\xb8\x01\x00\x00\x00\x0f\x05"sv, kCheckOfResult, 3},
    Wrapper{"\xca\x74?\xb8\x12\x00\x00\x00\x0f\x05"sv, kCheckOfResult, 3},
    Wrapper{"\xb8\xe4\x00\x00\x00\x0f\x05"sv, "\x85\xc0\x75?\x31\xc0\xc3"sv},
    Wrapper{"\xb8\x60\x00\x00\x00\x0f\x05"sv, "\x48\x3d\x00\xf0\xff\xff\x77?\xc3"sv}};

bool is_at(AddressSpace& memory, VirtualAddress address, std::string_view pattern) {
  Bytes code(pattern.size());
  return memory.read(address, code) &&
         std::ranges::equal(pattern, text_of(code),
                            [](char a, char b) { return a == '?' || a == b; });
}

/// A program that is linked statically may check its own code, and where CPUID can fault nothing
/// else has changed that.
bool may_change(AddressSpace& memory, VirtualAddress code) {
  const Scope& scope = memory.code_watch().scope();
  const Region* region = memory.regions().find(code);
  return region != nullptr && region->shows_code() &&
         !(scope.linked_statically && scope.intercepts.cpuid);
}

ByteView routines() { return {twinvm_routines_start, twinvm_routines_end}; }

/// Well below the code, as heaps and mappings grow upwards.
bool map_area(AddressSpace& memory, VirtualAddress code) {
  constexpr std::uint64_t kBelow = kGiB / 2, kNearNull = kMiB;
  const VirtualAddress lowest{std::max(code.page_start().value, kBelow + kNearNull) - kBelow};
  const auto start = memory.regions().find_free({lowest, code}, AREA_SIZE, kPageSize);
  if (!start) return false;
  const Range area = Range::of(*start, AREA_SIZE);
  memory.map({area, PROT_READ | PROT_WRITE});
  const bool written = memory.write(area.start, routines()) &&
                       memory.write(area.start + AREA_CONTROL, bytes_of(Controls{}));
  memory.protect(page_around(area.start), PROT_READ | PROT_EXEC);
  memory.plantings().area = area;
  return written;
}

Bytes jump_for(const Plantings& plantings, Shortcut shortcut, VirtualAddress from) {
  x86::Emitter out{from};
  out.jmp(plantings.area.start + static_cast<std::size_t>(shortcut) * AREA_ROUTINE_SIZE);
  return out.code();
}

}  // namespace

bool plant(AddressSpace& memory, Shortcut shortcut, VirtualAddress after_call) {
  Plantings& plantings = memory.plantings();
  if (plantings.jumps.contains(shortcut)) return true;
  const auto index = static_cast<std::size_t>(shortcut);
  const Wrapper& wrapper = kWrappers.at(index);
  const VirtualAddress start = after_call - wrapper.before.size();
  const VirtualAddress replaced = start + wrapper.replaced;
  Bytes original(wrapper.size);
  if (!may_change(memory, replaced) || !is_at(memory, start, wrapper.before) ||
      !is_at(memory, after_call, wrapper.after) || !memory.read(replaced, original)) {
    return false;
  }
  if (plantings.area.empty() && !map_area(memory, replaced)) return false;
  if (replaced - plantings.area.start >= kGiB) return false;

  const VirtualAddress control = plantings.area.start + AREA_CONTROL;
  const VirtualAddress next = replaced + wrapper.size;
  const Controls::Returns returns{after_call.value, next.value};
  if (!memory.write(control + offsetof(Controls, returns) + index * sizeof returns,
                    bytes_of(returns)))
    return false;
  if (shortcut == Shortcut::read) {
    const VirtualAddress flag = next + load<std::int32_t>(original, 2);
    if (!memory.write(control + offsetof(Controls, thread_flag), bytes_of(flag))) return false;
  }
  memory.plant_trap(replaced, jump_for(plantings, shortcut, replaced));
  plantings.jumps[shortcut] = {replaced, std::move(original)};
  return true;
}

void uproot(AddressSpace& memory) {
  const Plantings old = std::exchange(memory.plantings(), {});
  for (const auto& [shortcut, jump] : old.jumps) {
    const Bytes planted = jump_for(old, shortcut, jump.address);
    Bytes present(planted.size());
    if (memory.read(jump.address, present) && present == planted)
      memory.plant_trap(jump.address, jump.original);
  }
  memory.unmap(old.area);
}

void restart_routine(AddressSpace& memory, cpu::Registers& regs) {
  constexpr std::string_view kCopy = "\xf3\xa4";
  const Plantings& plantings = memory.plantings();
  const std::size_t offset = regs.rip - plantings.area.start.value;
  const auto jump = plantings.jumps.find(static_cast<Shortcut>(offset / AREA_ROUTINE_SIZE));
  Controls control;
  if (offset >= routines().size() || jump == plantings.jumps.end() ||
      !memory.read(plantings.area.start + AREA_CONTROL, writable_bytes_of(control))) {
    return;
  }
  if (text_of(routines().subspan(offset)).starts_with(kCopy)) {
    regs.rsi = control.saved_rsi;
    regs.rdi = control.saved_rdi;
  }
  regs.rip = jump->second.address.value;
}

}  // namespace twinvm::process
