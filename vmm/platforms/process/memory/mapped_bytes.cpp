#include "platforms/process/memory/mapped_bytes.h"

#include <algorithm>

#include "base/error.h"

namespace twinvm::process {

MappingFailure cannot_read(std::string_view path, std::int64_t result) {
  return {fmt::format("cannot read the mapped file {}: {}", path,
                      describe_errno(static_cast<int>(-result)))};
}

Reader reader_of(World& world, Handle file, std::string path) {
  return [&world, file, path = std::move(path)](std::uint64_t offset, std::uint64_t size) {
    Bytes bytes;
    while (bytes.size() < size && fits(offset, size, INT64_MAX)) {
      const auto wanted =
          static_cast<std::int64_t>(std::min(size - bytes.size(), kLargestTransfer));
      Reply reply =
          world.call({.op = Op::read_at,
                      .handle = file,
                      .args = {wanted, static_cast<std::int64_t>(offset + bytes.size())}});
      if (reply.result < 0) throw cannot_read(path, reply.result);
      if (bytes.empty()) {
        bytes = std::move(reply.data);
      } else {
        bytes.insert(bytes.end(), reply.data.begin(), reply.data.end());
      }
      if (reply.result < wanted) break;
    }
    return bytes;
  };
}

}  // namespace twinvm::process
