#include "backends/nested/files/message.h"

#include <unistd.h>

#include <cerrno>

namespace twinvm::nested::files {
namespace {

bool fill(int stream, ByteSpan buffer) {
  while (!buffer.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(stream, buffer.data(), buffer.size()));
    if (count <= 0) return false;
    buffer = buffer.subspan(count);
  }
  return true;
}

}  // namespace

std::size_t read_message(int stream, ByteSpan buffer) {
  using Length = std::uint32_t;
  if (!fill(stream, buffer.first(sizeof(Length)))) return 0;
  const auto length = load<Length>(buffer);
  if (length < sizeof(Length) || length > buffer.size()) return 0;
  return fill(stream, buffer.first(length).subspan(sizeof(Length))) ? length : 0;
}

}  // namespace twinvm::nested::files
