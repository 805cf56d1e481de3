#include "storage/durable/journal/footprints.h"

#include <fcntl.h>

#include <algorithm>

#include "world/descriptors.h"

namespace twinvm::durable {

/// An entry of the table. None crosses a page, so a kill cannot tear one.
struct Footprints::Print {
  enum class Kind : std::uint64_t { head, left, entered };

  Kind kind = Kind::head;
  std::uint64_t owner = 0;  ///< An inode. In the head, the host's boot.
  std::int64_t size = 0;
  Duration time{};
  std::array<std::uint64_t, 3> unused{};
  Checksum sum = 0;

  Checksum own_sum() const { return checksum(bytes_of(*this).first(sizeof *this - sizeof sum)); }
};

namespace {

using Print = Footprints::Print;

constexpr const char* kTable = "footprints";

/// How long after `enter` the kernel may come to stamp the file.
constexpr Duration kEnterSlack = 500ms;

/// The clock that files get their times from.
Duration file_time() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return to_duration(now);
}

}  // namespace

Footprints::Footprints(const Path& folder) : path_(folder / kTable) {
  ::unlink(path_.c_str());
  table_ = Fd{::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  store(0, {.owner = this_boot(), .time = file_time()});
}

void Footprints::store(std::uint64_t index, Print print) {
  print.sum = print.own_sum();
  const auto offset = static_cast<off_t>(index * sizeof print);
  if (!table_ || ::pwrite(table_.get(), &print, sizeof print, offset) == sizeof print) return;
  ::unlink(path_.c_str());
  table_ = {};
}

Footprints::Slot& Footprints::slot_of(world::Identity identity) {
  const auto [entry, is_new] = slots_.try_emplace(identity);
  if (is_new) {
    if (free_.empty()) free_.push_back(++last_index_);
    entry->second.index = free_.back();
    free_.pop_back();
  }
  return entry->second;
}

std::optional<Position> Footprints::approach(const struct stat& status, Position mark) {
  Slot& slot = slot_of(world::identity_of(status));
  if (slot.stamp == world::stamp_of(status)) return std::nullopt;
  const bool foreign = slot.stamp && slot.reported <= mark;
  leave(status, slot.end);
  return foreign ? std::optional{slot.reported = slot.end} : std::nullopt;
}

void Footprints::enter(world::Identity identity, std::int64_t largest) {
  Slot& slot = slot_of(identity);
  slot.stamp.reset();
  store(slot.index, {Print::Kind::entered, identity.inode, largest, file_time() + kEnterSlack});
}

void Footprints::leave(const struct stat& status, Position end) {
  Slot& slot = slot_of(world::identity_of(status));
  const world::Stamp stamp = slot.stamp.emplace(world::stamp_of(status));
  slot.end = end;
  store(slot.index, {Print::Kind::left, status.st_ino, stamp.size, stamp.modified});
}

void Footprints::leave_creation() { store(slot_of({}).index, {Print::Kind::left}); }

void Footprints::disown(world::Identity identity) {
  if (const auto found = slots_.find(identity); found != slots_.end()) found->second.stamp.reset();
}

void Footprints::forget_before(Position position) {
  std::erase_if(slots_, [&](const auto& entry) {
    // One that has not been left yet may belong to the request in hand.
    const bool old = entry.second.end != 0 && entry.second.end < position;
    if (old) free_.push_back(entry.second.index);
    return old;
  });
}

Tracks::Tracks(const ChangeLog& log)
    : path_(log.folder() / kTable), last_activity_(log.last_activity()) {
  if (!exists(path_)) return;
  for (const Print& print : load_all<Print>(read_file(path_))) {
    if (print.sum != print.own_sum()) {
      since_.reset();
    } else if (print.kind == Print::Kind::left) {
      stamps_.insert({print.size, print.time});
    } else if (print.kind == Print::Kind::entered) {
      entered_.push_back({print.owner, print.size, print.time});
    } else if (print.owner == this_boot()) {
      since_ = print.time;
    }
  }
}

bool Tracks::foreign(const std::string& path) const {
  struct stat status {};
  if (::lstat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return false;
  if (stamps_.contains(world::stamp_of(status))) return false;
  // A copy has a new change time, and the guest can set a modification time. So both must be late.
  const Duration changed = std::min(to_duration(status.st_mtim), to_duration(status.st_ctim));
  if (!since_ || world::is_remote(path)) return changed > last_activity_;
  return to_duration(status.st_ctim) > *since_ &&
         std::ranges::none_of(entered_, [&](const Entered& entered) {
           return changed <= entered.until &&
                  (entered.inode == 0
                       ? status.st_size == 0 || status.st_nlink > 1
                       : entered.inode == status.st_ino && status.st_size <= entered.largest);
         });
}

void Tracks::erase() const { remove(path_); }

}  // namespace twinvm::durable
