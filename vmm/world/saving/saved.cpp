#include "world/saving/saved.h"

#include "base/error.h"
#include "world/descriptors.h"

namespace twinvm::world {

bool is_accepted(const std::set<std::string>& accepted, const std::filesystem::path& path) {
  return !accepted.empty() &&
         (accepted.contains(path) ||
          (path.has_relative_path() && is_accepted(accepted, path.parent_path())));
}

void refuse_changed(const std::string& path) {
  fail(
      "{} has been changed by someone else since the checkpoint. Put it back as it was, or name it "
      "with --accept-changed",
      path);
}

void verify_stamp(const std::string& path, const Stamp& stamp, const Resumption& resumption) {
  struct stat status {};
  checked(::stat(path.c_str(), &status), fmt::format("the guest needs {}", path));
  if (stamp.size == Stamp::kAnySize) status.st_size = stamp.size;
  if (stamp_of(status) != stamp && !resumption.accepts(path)) refuse_changed(path);
}

Checksum checksum_of_unlisted(File& directory, std::int64_t offset) {
  const std::int64_t before = offset_of(directory);
  directory.perform({.op = Op::seek, .args = {offset, SEEK_SET}});
  Checksum sum = 0;
  for (Reply reply;
       (reply = directory.perform({.op = Op::list, .args = {64 * kKiB}})).result > 0;) {
    for (ByteView rest = reply.data; !rest.empty();
         rest = rest.subspan(load<std::uint16_t>(rest, offsetof(dirent64, d_reclen)))) {
      const std::string_view name = text_of(rest.subspan(offsetof(dirent64, d_name)));
      sum += checksum(bytes_of_text(name.substr(0, name.find('\0'))));
    }
  }
  directory.perform({.op = Op::seek, .args = {before, SEEK_SET}});
  return sum;
}

Checksum checksum_of_ends(int reader, std::uint64_t size, std::string_view what) {
  const std::uint64_t length = std::min<std::uint64_t>(size, 4 * kKiB);
  return checksum(read_range(reader, size - length, length, what),
                  checksum(read_range(reader, 0, length, what)));
}

}  // namespace twinvm::world
