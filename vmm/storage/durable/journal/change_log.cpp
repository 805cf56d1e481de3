#include "storage/durable/journal/change_log.h"

#include <fcntl.h>

#include "base/format/serial.h"
#include "base/reversed.h"
#include "storage/state/stream.h"
#include "world/descriptors.h"

namespace twinvm::durable {
namespace {

constexpr std::string_view kSegment = ".changes";
constexpr std::string_view kKept = ".kept";
constexpr const char* kHead = "head";
constexpr const char* kReserve = "reserve";
constexpr state::Tag kChange = state::tag("undo");
constexpr off_t kReserveSize = 1 * kMiB;

constexpr Duration kTouchEvery = 100ms;
constexpr Duration kTouchSlack = 500ms;
/// A touch is not synced, so a power cut loses those that the kernel had yet to write.
constexpr Duration kSlackAfterReboot = 60s;

struct Head {
  Checksum boot = 0;
  Position synced = 0;
  Checksum sum = 0;

  Checksum own_sum() const { return checksum(bytes_of(boot), synced); }
};

/// Each change is a whole stream, so that reading can start at any.
Change read_change(const Fd& segment, const Path& path) {
  state::Reader reader{state::source_of(segment.get(), path), state::Content::checkpoint, path};
  Change change;
  deserialise_as(reader.version(), reader.expect(kChange), change);
  if (reader.next()) reader.damaged("a change does not end");
  return change;
}

Fd open_at(const Path& path, std::uint64_t offset) {
  Fd file = open_file(path, O_RDONLY);
  checked(::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), path.native());
  return file;
}

}  // namespace

ChangeLog::ChangeLog(Path folder) : folder_(std::move(folder)) {
  make_private_folder(folder_);
  head_ = open_file(folder_ / kHead, O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  Head head;
  struct stat status {};
  if (::pread(head_.get(), &head, sizeof head, 0) != sizeof head || head.sum != head.own_sum() ||
      ::fstat(head_.get(), &status) < 0) {
    return;
  }
  synced_ = head.synced;
  last_activity_ =
      to_duration(status.st_mtim) + (head.boot == this_boot() ? kTouchSlack : kSlackAfterReboot);
}

void ChangeLog::write_head() {
  Head head{this_boot(), synced_};
  head.sum = head.own_sum();
  world::write_range(head_.get(), 0, bytes_of(head), (folder_ / kHead).native());
  touched_ = Clock::now();
}

void ChangeLog::touch() {
  if (Clock::now() < touched_ + kTouchEvery) return;
  ::futimens(head_.get(), nullptr);
  touched_ = Clock::now();
}

void ChangeLog::append(const Change& change) {
  Bytes bytes;
  state::Writer writer{state::sink_of(bytes), state::Content::checkpoint};
  writer.write(kChange, serialise(change));
  writer.finish();

  if (!segment_) {
    segment_ = create_private(numbered_file(folder_, end_, kSegment));
    segment_start_ = end_;
    sync_folder(folder_);
  }
  const auto size = static_cast<off_t>(end_ - segment_start_);
  try {
    world::write_range(segment_.get(), size, bytes, folder_.native());
  } catch (const Error&) {
    checked(::ftruncate(segment_.get(), size), folder_.native());
    throw;
  }
  end_ += bytes.size();
  volume_ += bytes.size();
}

void ChangeLog::sync() {
  if (synced_ == end_) return;
  if (segment_) checked(::fdatasync(segment_.get()), folder_.native());
  synced_ = end_;
  write_head();
}

Path ChangeLog::kept(Position position) const { return numbered_file(folder_, position, kKept); }

std::map<Position, Path> ChangeLog::all_kept() const { return numbered_files(folder_, kKept); }

bool ChangeLog::was_kept_before(Position position, const Path& path) const {
  const Position at = number_of(path);
  return at < position && path == kept(at);
}

change::Removed::Kept ChangeLog::keep(const Path& path, const struct stat& status) {
  using enum change::Removed::Kept;
  const Path name = kept(end_);
  ::unlink(name.c_str());
  const bool linked = ::link(path.c_str(), name.c_str()) == 0;
  if (!linked && !S_ISREG(status.st_mode)) return nothing;
  try {
    if (!linked) {
      world::apart([&] {
        const Fd file = create_private(name);
        copy_contents(path, 0, file, name);
        sync_file(file, name);
      });
    }
  } catch (const Error&) {
    ::unlink(name.c_str());
    throw;
  }
  sync_folder(folder_);
  volume_ += status.st_size;
  return linked ? link : copy;
}

void ChangeLog::leave_gap() {
  segment_ = {};
  synced_ = ++end_;
  write_head();
  sync_file(head_, folder_ / kHead);
}

void ChangeLog::start_segment() {
  sync();
  segment_ = {};
}

void ChangeLog::forget_before(Position position) const {
  std::error_code ignored;
  for (const auto& [start, path] : numbered_files(folder_, kSegment)) {
    if (start < position && start + file_size(path, ignored) <= position) remove(path, ignored);
  }
  for (const auto& [start, path] : numbered_files(folder_, kKept)) {
    if (start < position) remove(path, ignored);
  }
}

void ChangeLog::reserve() const {
  const Path path = folder_ / kReserve;
  if (exists(path)) return;
  const int error = ::posix_fallocate(create_private(path).get(), 0, kReserveSize);
  if (error != ENOSPC && error != EDQUOT) return;
  release_reserve();
  fail("{}: {}", folder_.parent_path().native(), describe_errno(error));
}

bool ChangeLog::release_reserve() const { return ::unlink((folder_ / kReserve).c_str()) == 0; }

void ChangeLog::read(Position from,
                     const std::function<void(Position, const Change&)>& visit) const {
  Position at = from;
  for (const auto& [start, path] : numbered_files(folder_, kSegment)) {
    const Position end = start + file_size(path);
    if (end <= at) continue;
    if (start > at) break;
    try {
      for (const Fd segment = open_at(path, at - start); at < end;) {
        visit(at, read_change(segment, path));
        at = start + ::lseek(segment.get(), 0, SEEK_CUR);
      }
    } catch (const state::Damaged& damage) {
      // A change that was still being noted was never made.
      const bool has_head = last_activity_ != Duration::max();
      if (has_head ? at >= synced_ : damage.truncated()) return;
      fail("the guest's files cannot be put back as they were: {}", damage.what());
    }
  }
  if (at >= synced_) return;
  fail("the guest's files cannot be put back as they were: {} is damaged, or its disk was full",
       folder_.native());
}

Change ChangeLog::read_one(Position position) const {
  const auto segments = numbered_files(folder_, kSegment);
  const auto& [start, path] = *std::prev(segments.upper_bound(position));
  return read_change(open_at(path, position - start), path);
}

void ChangeLog::cut(Position position) {
  segment_ = {};
  end_ = synced_ = position;
  write_head();
  sync_file(head_, folder_ / kHead);
  const auto segments = numbered_files(folder_, kSegment);
  for (const auto& [start, path] : Reversed{segments}) {
    if (start >= position) {
      remove(path);
    } else if (start + file_size(path) > position) {
      resize_file(path, position - start);
      sync_file(open_file(path, O_WRONLY), path);
    }
  }
  sync_folder(folder_);
  for (const auto& [start, path] : numbered_files(folder_, kKept)) {
    if (start >= position) remove(path);
  }
}

}  // namespace twinvm::durable
