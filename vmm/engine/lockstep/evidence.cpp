#include "engine/lockstep/evidence.h"

#include <fmt/format.h>

#include "backends/cpu/registers.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm {
namespace {

std::string list_registers(const cpu::Registers& leader, const cpu::Registers& follower) {
  std::string text = fmt::format("{:<8}{:<20}{}\n", "", "leader", "follower");
  for (const auto& [name, field] : cpu::kRegisters) {
    if (leader.*field == follower.*field) continue;
    text += fmt::format("{:<8}{:#018x}  {:#018x}\n", name, leader.*field, follower.*field);
  }
  return text;
}

std::string list_code(Runner& side, VirtualAddress address) {
  constexpr int kInstructions = 8;
  const cpu::SpecialRegisters& special = side.replica().last_vcpu().special();
  const VirtualMemory memory{side.replica().memory(), special};
  side.decoder.set_width(special.cs.l != 0 ? x86::CodeWidth::bits64 : x86::CodeWidth::bits32);
  std::string text;
  for (int i = 0; i < kInstructions; ++i) {
    const Bytes code = memory.read(address, x86::kLongestInstruction);
    text += fmt::format("{:#018x}  {}\n", address.value, side.decoder.disassemble(code, address));
    const auto instruction = side.decoder.decode(code, address);
    if (!instruction) break;
    address = instruction->end();
  }
  return text;
}

std::string list_pages(const GuestMemory& leader, const GuestMemory& follower) {
  constexpr std::size_t kMostListed = 32;
  constexpr std::size_t kShown = 8;
  PageSet pages = leader.used_pages();
  std::size_t count = 0;
  std::string text;
  (pages |= follower.used_pages()).for_each([&](PageNumber page) {
    const ByteView one = leader.page(page);
    const ByteView other = follower.page(page);
    if (same_bytes(one, other) || ++count > kMostListed) return;
    const std::size_t at = round_down(std::ranges::mismatch(one, other).in1 - one.begin(), kShown);
    text += fmt::format("{:#014x}  {:02x}  against  {:02x}\n", address_of(page).value + at,
                        fmt::join(one.subspan(at, kShown), " "),
                        fmt::join(other.subspan(at, kShown), " "));
  });
  return text + fmt::format("{} in all\n", count);
}

}  // namespace

std::string describe_differences(Runner& leader, Runner& follower,
                                 const std::optional<cpu::Registers>& logged) {
  const cpu::Registers first = logged.value_or(leader.replica().last_vcpu().regs());
  const cpu::Registers second = follower.replica().last_vcpu().regs();
  return fmt::format(
      "Registers that differ:\n{}\nThe leader's code:\n{}\nThe follower's code:\n{}\n"
      "Pages that differ, by physical address, the leader's bytes first. It may have run further:\n"
      "{}",
      list_registers(first, second), list_code(leader, VirtualAddress{first.rip}),
      list_code(follower, VirtualAddress{second.rip}),
      list_pages(leader.replica().memory(), follower.replica().memory()));
}

}  // namespace twinvm
