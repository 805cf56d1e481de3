#include "platforms/pc/installation.h"

#include <cerrno>

#include "base/format/serial.h"
#include "base/seal.h"
#include "platforms/pc/backends.h"

namespace twinvm::pc {
namespace {

Installed install(const BootPlan& plan, bool has_secret, GuestMemory& memory, World& world) {
  std::array<std::uint64_t, 3> dice{};
  if (has_secret) WorldEntropy{world}.fill(writable_bytes_of(dice));
  const Mobility& mobility = plan.mobility;
  const auto choose = [&](std::uint64_t most, std::uint64_t die) {
    return mobility.step == 0 ? 0 : die % (most / mobility.step + 1) * mobility.step;
  };
  const Slide slide{choose(mobility.most.of_virtual, dice[0]),
                    choose(mobility.most.of_physical, dice[1])};

  std::uint64_t kernel_end = 0;
  for (std::size_t index = 0; const Segment& segment : plan.segments) {
    const bool moves = index++ < mobility.segments;
    const ByteSpan ram =
        memory.edit(segment.address + (moves ? slide.of_physical : 0), segment.size);
    copy_bytes(segment.bytes, ram);
    std::ranges::fill(ram.subspan(segment.bytes.size()), 0);
    if (moves) kernel_end = std::max(kernel_end, segment.address.value + segment.size);
  }
  if (kernel_end != 0) {
    mobility.relocations.apply(memory.edit(PhysicalAddress{slide.of_physical}, kernel_end),
                               slide.of_virtual);
  }
  if (plan.seed) WorldEntropy{world}.fill(memory.edit(*plan.seed, BootPlan::kSeedSize));
  return {plan.landmarks.moved(slide), VirtualAddress{plan.registers.rip + slide.of_physical}, true,
          dice[2]};
}

/// Nothing if the disks have the kernel that they had at first.
std::optional<BootPlan> ask_for_plan(World& world) {
  Bytes bytes;
  for (;;) {
    const Reply part = world.call({.op = Op::find_kernel, .args = {std::ssize(bytes)}});
    if (part.result == -ENOEXEC) throw Unbootable{std::string{text_of(part.data)}};
    if (part.result <= 0) break;
    bytes.insert(bytes.end(), part.data.begin(), part.data.end());
  }
  if (bytes.empty()) return std::nullopt;
  BootPlan plan;
  Checksum sum = 0;
  deserialise(bytes, plan, sum);
  if (plan.checksum() != sum) throw LostCopy{"kernel"};
  return plan;
}

}  // namespace

Installed install_first(const Configuration& configuration, GuestMemory& memory, World& world) {
  Installed installed = install(configuration.plan, configuration.version >= 2, memory, world);
  const auto sum = configuration.kernel_sum;
  if (sum && *sum != configuration.plan.checksum()) throw LostCopy{"kernel"};
  return installed;
}

Installed install_again(const Configuration& configuration, GuestMemory& memory, World& world) {
  const auto plan = configuration.disk_boot ? ask_for_plan(world) : std::nullopt;
  if (!plan) return install_first(configuration, memory, world);
  Installed installed = install(*plan, true, memory, world);
  installed.is_first = false;
  return installed;
}

}  // namespace twinvm::pc
