#include "storage/durable/usage.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/error.h"
#include "world/descriptors.h"

namespace twinvm::durable {
namespace {

/// The guest waits while files are summed.
constexpr std::int64_t kLargestSummed = 4 * kMiB;

/// The coarsest clock of a file system. Within one tick a second change leaves no trace.
constexpr Duration kLongestTick = 2s;

std::optional<Checksum> sum_of_file(const std::string& path, std::int64_t size) {
  constexpr int kFlags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  Fd file{::open(path.c_str(), kFlags | O_NOATIME)};
  if (!file) file = Fd{::open(path.c_str(), kFlags)};
  try {
    return size > kLargestSummed ? world::checksum_of_ends(file.get(), size, path)
                                 : checksum(world::read_range(file.get(), 0, size, path));
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_as_it_was(const std::string& path, const world::UsedFile& used) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return false;
  const std::int64_t size = used.stamp.size;
  if (used.sum && sum_of_file(path, size) != used.sum) return false;
  if (used.shared) return status.st_size >= size;
  if (used.sum && size <= kLargestSummed) return status.st_size == size;
  return world::stamp_of(status) == used.stamp;
}

}  // namespace

void Usage::add(const std::string& path, bool shared) {
  if (!path.starts_with('/') || path.starts_with("/proc/") || path.starts_with("/sys/") ||
      path.starts_with(own_)) {
    return;
  }
  entries_[path].file.shared |= shared;
}

void Usage::before_move(const std::string& from, const std::string& to) {
  std::vector<std::string> moved;
  if (entries_.contains(from)) moved.push_back(to);
  const std::string folder = from + '/';
  for (auto next = entries_.lower_bound(folder);
       next != entries_.end() && next->first.starts_with(folder); ++next) {
    moved.push_back(to + next->first.substr(from.size()));
  }
  for (const std::string& path : moved) add(path);
}

std::map<std::string, world::UsedFile> Usage::survey() {
  std::map<std::string, world::UsedFile> files;
  if (entries_.empty()) return files;
  const Duration settled = std::chrono::system_clock::now().time_since_epoch() - kLongestTick;
  world::apart([&] {
    for (auto& [path, entry] : entries_) {
      struct stat status {};
      if (::lstat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) continue;
      world::UsedFile& file = entry.file;
      const Duration changed = to_duration(status.st_ctim);
      if (entry.summed != changed || file.identity != world::identity_of(status)) {
        file.sum = sum_of_file(path, status.st_size);
        entry.summed = changed < settled ? std::optional{changed} : std::nullopt;
      }
      file.stamp = world::stamp_of(status);
      file.identity = world::identity_of(status);
      files.emplace_hint(files.end(), path, file);
    }
  });
  std::erase_if(entries_, [&](const auto& entry) { return !files.contains(entry.first); });
  return files;
}

void verify_used(const world::SavedWorld& saved, const world::Resumption& resumption,
                 const std::function<bool(const std::string&)>& wanted) {
  constexpr std::size_t kMostNamed = 10;
  // An output that is still open can be refilled, and is judged when it is reopened.
  std::set<std::string> outputs;
  for (const auto& [handle, channel] : saved.channels) {
    if (channel.kind == world::SavedChannel::Kind::output) outputs.insert(channel.path);
  }
  std::vector<std::string> changed;
  for (const auto& [path, used] : saved.used) {
    if (outputs.contains(path) || resumption.accepts(path) || !wanted(path)) continue;
    if (!is_as_it_was(path, used)) changed.push_back(path);
  }
  if (changed.empty()) return;
  if (changed.size() == 1) world::refuse_changed(changed.front());
  const std::size_t count = changed.size();
  changed.resize(std::min(count, kMostNamed));
  fail(
      "{} files that the guest has used have been changed by someone else since the checkpoint: "
      "{}{}. Put them back as they were, or name them or their folder with --accept-changed",
      count, fmt::join(changed, ", "), count > kMostNamed ? " and more" : "");
}

}  // namespace twinvm::durable
