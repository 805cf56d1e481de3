#include "platforms/process/program.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format/serial.h"
#include "platforms/process/elf/elf_file.h"
#include "platforms/process/platform.h"
#include "world/descriptors.h"

namespace twinvm::process {
namespace {

/// Reads on the host directly. What is learnt so never reaches a platform.
Reader host_reader(const Fd& file) {
  return [&file](std::uint64_t offset, std::uint64_t size) {
    const auto length =
        static_cast<std::uint64_t>(std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0));
    Bytes bytes(offset < length ? std::min(size, length - offset) : 0);
    const ssize_t count =
        ::pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    bytes.resize(std::max<ssize_t>(count, 0));
    return bytes;
  };
}

/// `start` is the mapping of the file's first page.
std::optional<VirtualAddress> locate_in(const std::string& path, VirtualAddress start,
                                        std::string_view symbol) {
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  const auto elf = ElfFile::open(host_reader(file));
  const auto value = elf ? elf->symbol(symbol) : std::nullopt;
  const auto first = elf ? elf->address_of(0) : std::nullopt;
  if (!value || !first) return std::nullopt;
  return start + (*value - *first);
}

Shape shape_of(const Invocation& invocation) {
  const std::uint64_t host = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * kPageSize;
  if (invocation.cpus == 0 || invocation.cpus > Processors::kMost) {
    fail("a program can have 1 to {} processors, not {}", Processors::kMost, invocation.cpus);
  }
  return {invocation.cpus,
          round_up(std::max(invocation.memory.value_or(host), kChunkSize), kChunkSize)};
}

const Process& process_on(const Platform& platform, unsigned cpu) {
  return dynamic_cast<const ProcessPlatform&>(platform).tree().current(cpu);
}

class Program final : public Guest {
 public:
  explicit Program(Invocation invocation)
      : invocation_(std::move(invocation)), shape_(shape_of(invocation_)) {
    invocation_.memory = shape_.memory_limit;  // It must not change with the host.
  }

  Shape shape() const override { return shape_; }

  std::unique_ptr<Platform> make_platform(Hardware& hardware, World& world) override {
    return std::make_unique<ProcessPlatform>(invocation_, shape_, hardware, world);
  }

  /// The program lies below its libraries, so it is searched first.
  std::optional<VirtualAddress> locate(const Platform& platform, unsigned cpu,
                                       std::string_view symbol) override {
    const AddressSpace& memory = process_on(platform, cpu).memory();
    for (const Region& region : memory.regions().all()) {
      if (region.anonymous() || region.offset != 0 || is_segment(region.file)) continue;
      std::optional<VirtualAddress> address;
      world::apart(
          [&] { address = locate_in(memory.file(region.file).path, region.range.start, symbol); });
      if (address) return address;
    }
    return std::nullopt;
  }

  std::vector<Area> areas(const Platform& platform, unsigned cpu) const override {
    const Process& process = process_on(platform, cpu);
    std::vector<Area> areas;
    for (const Region& region : process.memory().regions().all()) {
      if (region.window) continue;
      const std::string name = is_segment(region.file) ? "" : process.name_of(region);
      areas.push_back({region.range.start, region.range.size(), name.empty() ? "[anonymous]" : name,
                       region.offset});
    }
    return areas;
  }

  Bytes description() const override { return serialise(invocation_); }

 private:
  Invocation invocation_;
  Shape shape_;
};

}  // namespace

std::unique_ptr<Guest> make_program(Invocation invocation) {
  return std::make_unique<Program>(std::move(invocation));
}

std::unique_ptr<Guest> revive_program(ByteView description) {
  Invocation invocation;
  deserialise(description, invocation);
  return make_program(std::move(invocation));
}

}  // namespace twinvm::process
