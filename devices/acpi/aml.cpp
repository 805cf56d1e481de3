#include "devices/acpi/aml.h"

#include <string>

#include "devices/bits.h"

namespace twinvm::devices::acpi::aml {
namespace {

constexpr std::uint8_t kNameOp = 0x08;
constexpr std::uint8_t kBytePrefix = 0x0a;
constexpr std::uint8_t kWordPrefix = 0x0b;
constexpr std::uint8_t kDwordPrefix = 0x0c;
constexpr std::uint8_t kStringPrefix = 0x0d;
constexpr std::uint8_t kQwordPrefix = 0x0e;
constexpr std::uint8_t kScopeOp = 0x10;
constexpr std::uint8_t kBufferOp = 0x11;
constexpr std::uint8_t kPackageOp = 0x12;
constexpr std::uint8_t kExtendedPrefix = 0x5b;
constexpr std::uint8_t kDeviceOp = 0x82;

constexpr std::uint8_t kIrqTag = 0x22;
constexpr std::uint8_t kIoTag = 0x47;
constexpr std::uint8_t kEndTag = 0x79;
constexpr std::uint8_t kDwordSpaceTag = 0x87;
constexpr std::uint8_t kWordSpaceTag = 0x88;

enum Space : std::uint8_t { kMemorySpace, kIoSpace, kBusSpace };
constexpr std::uint8_t kFixedProducer = 0x0c;
constexpr std::uint8_t kReadWrite = 0x01;
constexpr std::uint8_t kEntireRange = 0x03;
constexpr std::uint8_t kDecode16 = 0x01;

template <Plain T>
Bytes as(std::uint64_t value) {
  return copy_of(bytes_of(static_cast<T>(value)));
}

Bytes segment(std::string_view name) {
  std::string padded{name};
  padded.resize(4, '_');
  return copy_of(bytes_of_text(padded));
}

/// Puts a PkgLength, which counts itself, before `body`.
Bytes with_length(const Bytes& body) {
  // One byte holds six bits. With more bytes, it holds their number and the lowest four bits.
  if (body.size() + 1 < 1 << 6) return join({as<std::uint8_t>(body.size() + 1), body});
  unsigned extra = 1;
  while (body.size() + 1 + extra >= 1U << (4 + 8 * extra)) ++extra;
  const std::size_t length = body.size() + 1 + extra;
  Bytes prefix = as<std::uint8_t>(extra << 6 | field(length, 0, 4));
  for (unsigned i = 0; i < extra; ++i) prefix.push_back(field(length, 4 + 8 * i, 8));
  return join({prefix, body});
}

template <Plain T>
Bytes window(std::uint8_t tag, Space space, std::uint8_t flags, std::uint64_t first,
             std::uint64_t size) {
  const Bytes granularity = as<T>(0);
  const Bytes translation = as<T>(0);
  const Bytes body = join({{space, kFixedProducer, flags},
                           granularity,
                           as<T>(first),
                           as<T>(first + size - 1),
                           translation,
                           as<T>(size)});
  return join({{tag}, as<std::uint16_t>(body.size()), body});
}

}  // namespace

Bytes join(const Terms& terms) {
  Bytes joined;
  for (const Bytes& term : terms) joined.insert(joined.end(), term.begin(), term.end());
  return joined;
}

Bytes integer(std::uint64_t value) {
  if (value <= 1) return as<std::uint8_t>(value);  // ZeroOp and OneOp.
  if (value <= all_ones(1)) return join({{kBytePrefix}, as<std::uint8_t>(value)});
  if (value <= all_ones(2)) return join({{kWordPrefix}, as<std::uint16_t>(value)});
  if (value <= all_ones(4)) return join({{kDwordPrefix}, as<std::uint32_t>(value)});
  return join({{kQwordPrefix}, as<std::uint64_t>(value)});
}

Bytes string(std::string_view text) {
  return join({{kStringPrefix}, copy_of(bytes_of_text(text)), as<char>(0)});
}

Bytes eisa_id(std::string_view id) {
  std::uint32_t packed = 0;
  for (const char letter : id.substr(0, 3)) packed = packed << 5 | (letter - 'A' + 1);
  packed = packed << 16 | std::stoul(std::string{id.substr(3)}, nullptr, 16);
  return join({{kDwordPrefix}, as<std::uint32_t>(__builtin_bswap32(packed))});
}

Bytes package(const Terms& elements) {
  const Bytes count = as<std::uint8_t>(elements.size());
  return join({{kPackageOp}, with_length(join({count, join(elements)}))});
}

Bytes name(std::string_view name, const Bytes& value) {
  return join({{kNameOp}, segment(name), value});
}

Bytes scope(std::string_view name, const Terms& terms) {
  return join({{kScopeOp}, with_length(join({segment(name), join(terms)}))});
}

Bytes device(std::string_view name, const Terms& terms) {
  return join({{kExtendedPrefix, kDeviceOp}, with_length(join({segment(name), join(terms)}))});
}

Bytes resource_template(const Terms& descriptors) {
  const Bytes body = join({join(descriptors), {kEndTag, 0}});
  return join({{kBufferOp}, with_length(join({integer(body.size()), body}))});
}

Bytes io(PortRange ports) {
  const Bytes first = as<std::uint16_t>(ports.first);
  const Bytes alignment = as<std::uint8_t>(1);
  return join({{kIoTag, kDecode16}, first, first, alignment, as<std::uint8_t>(ports.count)});
}

Bytes irq(unsigned line) { return join({{kIrqTag}, as<std::uint16_t>(1U << line)}); }

Bytes bus_window(std::uint16_t first, std::uint16_t count) {
  return window<std::uint16_t>(kWordSpaceTag, kBusSpace, 0, first, count);
}

Bytes io_window(PortRange ports) {
  return window<std::uint16_t>(kWordSpaceTag, kIoSpace, kEntireRange, ports.first, ports.count);
}

Bytes memory_window(MemoryRange range) {
  return window<std::uint32_t>(kDwordSpaceTag, kMemorySpace, kReadWrite, range.first.value,
                               range.size);
}

}  // namespace twinvm::devices::acpi::aml
