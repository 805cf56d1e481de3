#include "storage/durable/storage.h"

#include <fcntl.h>

#include <charconv>
#include <fstream>

#include "base/error.h"
#include "base/syncing.h"
#include "world/descriptors.h"
#include "world/host_file.h"

namespace twinvm::durable {
namespace {

constexpr std::size_t kMostUnsyncedFiles = 128;

void sync_by_proc(const Fd& place, int (*sync)(int)) {
  const std::string path = path_to_descriptor(place.get());
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) {
    if (errno == EACCES) sync_everything();
  } else if (sync(file.get()) < 0 && errno != EINVAL && errno != EROFS) {
    fail_errno(world::path_of_descriptor(place.get()));
  }
}

}  // namespace

Fd create_private(const Path& path) {
  return open_file(path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
}

void make_private_folder(const Path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  if (::mkdir(path.c_str(), S_IRWXU) == 0) return sync_folder(path.parent_path());
  if (errno != EEXIST) fail_errno(path.native());
}

Checksum this_boot() {
  static const Checksum boot = [] {
    std::string id;
    std::ifstream{"/proc/sys/kernel/random/boot_id"} >> id;
    return checksum(bytes_of_text(id));
  }();
  return boot;
}

void sync_file(const Fd& file, const Path& name) {
  if (::fsync(file.get()) < 0 && errno != EINVAL) fail_errno(name.native());
}

void sync_folder(const Path& path) {
  const Fd folder{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (folder) sync_file(folder, path);
}

std::uint64_t number_of(const Path& file) {
  const std::string name = file.filename();
  std::uint64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number;
}

std::map<std::uint64_t, Path> numbered_files(const Path& folder, std::string_view extension) {
  std::map<std::uint64_t, Path> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{folder, ignored}) {
    const std::uint64_t number = number_of(entry.path());
    if (entry.path() == numbered_file(folder, number, extension)) files[number] = entry.path();
  }
  return files;
}

Path numbered_file(const Path& folder, std::uint64_t number, std::string_view extension) {
  return folder / fmt::format("{:08}{}", number, extension);
}

void copy_contents(const Path& from, std::uint64_t offset, const Fd& to, const Path& name) {
  const Fd source = world::open_as_owner(from, O_RDONLY);
  for (std::uint64_t done = 0;;) {
    const Bytes piece = world::read_range(source.get(), offset + done, kMiB, from.native());
    if (piece.empty()) return;
    world::write_range(to.get(), done, piece, name.native());
    done += piece.size();
  }
}

DirectWriter::DirectWriter(const Fd& file, Path name) : file_(file), name_(std::move(name)) {
  ::fcntl(file_.get(), F_SETFL, O_DIRECT);
}

void DirectWriter::write(ByteView bytes) {
  while (!bytes.empty()) {
    const ByteSpan room = buffer_.bytes().subspan(used_);
    const std::size_t count = std::min(room.size(), bytes.size());
    copy_bytes(bytes.first(count), room);
    bytes = bytes.subspan(count);
    used_ += count;
    if (count == room.size()) flush();
  }
}

void DirectWriter::flush() {
  const ByteView bytes = buffer_.bytes().first(std::exchange(used_, 0));
  const std::size_t done = std::max<ssize_t>(::write(file_.get(), bytes.data(), bytes.size()), 0);
  if (done == bytes.size()) return;
  // An ordinary write either works or gives the real reason.
  ::fcntl(file_.get(), F_SETFL, 0);
  write_all(file_.get(), bytes.subspan(done), name_.native());
}

void DirectWriter::finish() {
  ::fcntl(file_.get(), F_SETFL, 0);  // The end is not a whole block.
  flush();
}

void Unsynced::add(int fd, world::Identity identity) {
  if (files_.contains(identity) || file_systems_.contains(identity.device)) return;
  // Unlike a duplicate, this holds no lock and drops none.
  Fd place = open_file(path_to_descriptor(fd), O_PATH);
  if (files_.size() < kMostUnsyncedFiles) {
    files_.emplace(identity, std::move(place));
  } else {
    file_systems_.emplace(identity.device, std::move(place));
  }
}

void Unsynced::merge(Unsynced other) {
  for (const auto& [identity, place] : other.files_) add(place.get(), identity);
  file_systems_.merge(other.file_systems_);
}

void Unsynced::sync() {
  if (files_.empty() && file_systems_.empty()) return;
  world::apart([this] {
    for (const auto& [device, place] : file_systems_) sync_by_proc(place, sync_file_system);
    for (const auto& [identity, place] : files_) sync_by_proc(place, ::fsync);
  });
  *this = {};
}

}  // namespace twinvm::durable
