#include "platforms/pc/command_disk.h"

#include <charconv>

#include "base/error.h"

namespace twinvm::pc {

Outcome CommandReport::outcome() const {
  return status ? Outcome{*status}
                : Outcome{status::kFailure, "the guest ended before its command did"};
}

bool CommandDisk::write(std::uint64_t offset, ByteView data) {
  if (offset != disk_.size - kPageSize) return false;
  const std::string_view text = text_of(data);
  if (text.starts_with(kBegins)) {
    console_.redirect(Handle::standard_output);
    return true;
  }
  std::uint8_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{})
    return false;
  report_.status = number;
  console_.redirect(Handle::standard_error);
  return true;
}

}  // namespace twinvm::pc
