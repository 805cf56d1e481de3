#include "world/disk/format.h"

#include <array>

namespace twinvm::world {

std::optional<std::string_view> claimed_format(ByteView start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kMagics{
      {{"qcow2", "QFI\xfb"}, {"vmdk", "KDMV"}, {"vhdx", "vhdxfile"}, {"vpc", "conectix"}}};
  for (const auto& [name, magic] : kMagics) {
    if (text_of(start).starts_with(magic)) return name;
  }
  return std::nullopt;
}

std::filesystem::path raw_mark_of(const std::filesystem::path& image) {
  return std::filesystem::weakly_canonical(image).concat(".is-raw");
}

}  // namespace twinvm::world
