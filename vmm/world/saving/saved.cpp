#include "world/saving/saved.h"

#include "base/error.h"
#include "world/descriptors.h"

namespace twinvm::world {

void refuse_changed(const std::string& path) {
  fail(
      "{} has been changed by someone else since the checkpoint. Put it back as it was, or name it "
      "with --accept-changed",
      path);
}

void verify_stamp(const std::string& path, const Stamp& stamp, const Resumption& resumption) {
  struct stat status {};
  checked(::stat(path.c_str(), &status), fmt::format("the guest needs {}", path));
  if (stamp_of(status) != stamp && !resumption.accepted.contains(path)) refuse_changed(path);
}

Checksum checksum_of_ends(int reader, std::uint64_t size, std::string_view what) {
  const std::uint64_t length = std::min<std::uint64_t>(size, 4 * kKiB);
  return checksum(read_range(reader, size - length, length, what),
                  checksum(read_range(reader, 0, length, what)));
}

}  // namespace twinvm::world
