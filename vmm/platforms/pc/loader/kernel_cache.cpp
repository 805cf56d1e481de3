#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/checksum.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/format/serial.h"
#include "platforms/pc/loader/kernel.h"

namespace twinvm::pc {
namespace {

namespace fs = std::filesystem;

/// Part of every entry's name. Raise it when prepare_kernel would give a different result.
constexpr Checksum kFormat = 4;
/// Smaller files are prepared faster than they are looked up.
constexpr std::size_t kSmallestCached = 1 * kMiB;
constexpr std::size_t kMostEntries = 8;
/// Anything larger is a disk image, and is not worth reading to find that out.
constexpr std::uint64_t kLargestKernel = 2 * kGiB;

Checksum checksum_of(const Kernel& kernel) {
  Checksum sum = checksum(serialise(kernel.symbols), checksum(kernel.setup_header));
  sum = checksum(serialise(kernel.pauses, kernel.landmarks, kernel.relocations), sum);
  sum = checksum(bytes_of(kernel.protocol), sum ^ kernel.entry.value);
  for (const Segment& segment : kernel.segments) {
    const std::array place{segment.address.value, segment.size, segment.linked.value};
    sum = checksum(segment.bytes, checksum(bytes_of(place), sum));
  }
  return sum;
}

std::optional<Kernel> read_entry(const fs::path& path) {
  std::ifstream stream{path, std::ios::binary};
  if (!stream) return std::nullopt;
  try {
    Kernel kernel;
    Checksum expected = 0;
    cereal::BinaryInputArchive{stream}(kernel, expected);
    if (checksum_of(kernel) == expected) return kernel;
  } catch (const std::exception&) {
    // Truncated, or a length in it is absurd.
  }
  return std::nullopt;
}

void remove_oldest_entries(const fs::path& cache) {
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const auto& entry : fs::directory_iterator{cache}) {
    entries.emplace_back(entry.last_write_time(), entry.path());
  }
  std::ranges::sort(entries, std::greater{});
  for (std::size_t i = kMostEntries; i < entries.size(); ++i) fs::remove(entries[i].second);
}

void write_entry(const fs::path& path, const Kernel& kernel) {
  const fs::path draft = fmt::format("{}.{}", path.native(), ::getpid());
  try {
    fs::create_directories(path.parent_path());
    std::ofstream stream{draft, std::ios::binary};
    cereal::BinaryOutputArchive{stream}(kernel, checksum_of(kernel));
    stream.close();
    fs::rename(draft, path);
    remove_oldest_entries(path.parent_path());
  } catch (const std::exception&) {
    // A cache that cannot be written only costs time.
    std::error_code ignored;
    fs::remove(draft, ignored);
  }
}

Kernel prepare_named(ByteView file, const std::string& name) {
  try {
    return prepare_kernel(file);
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  } catch (const std::out_of_range&) {
    fail("{}: the file is truncated or damaged", name);
  }
}

}  // namespace

Kernel load_kernel(const fs::path& path, const fs::path& cache) {
  if (fs::is_regular_file(path) && fs::file_size(path) > kLargestKernel) {
    fail("{}: too large for a kernel; a disk image goes after --disk", path.native());
  }
  return prepare_kernel(read_file(path), path, cache);
}

Kernel prepare_kernel(ByteView file, const std::string& name, const fs::path& cache) {
  if (cache.empty() || file.size() < kSmallestCached) return prepare_named(file, name);

  const fs::path entry = cache / fmt::format("{:016x}", checksum(file, kFormat));
  if (auto kernel = read_entry(entry)) return std::move(*kernel);
  Kernel kernel = prepare_named(file, name);
  write_entry(entry, kernel);
  return kernel;
}

}  // namespace twinvm::pc
