#include "storage/durable/journal/undo.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <cstdio>
#include <fstream>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/reversed.h"
#include "world/descriptors.h"

namespace twinvm::durable {
namespace {

constexpr std::size_t kMostOpenFiles = 64;

bool is_there(const std::string& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0;
}

[[noreturn]] void refuse_drained(const std::string& path) {
  fail(
      "what the guest read from the FIFO {} after the checkpoint cannot be read again. To go on "
      "without it, name the FIFO with --accept-changed",
      path);
}

void must(int result, const std::string& path) {
  checked(result, fmt::format("cannot put {} back as it was", path));
}

void ask_image(world::File& image, const Request& request, const std::string& path) {
  const std::int64_t result = image.perform(request).result;
  if (result < 0)
    fail("cannot put {} back as it was: {}", path, describe_errno(static_cast<int>(-result)));
}

/// What cannot be set now could not be changed by the guest either.
void set_status(const std::string& path, const struct stat& status) {
  [[maybe_unused]] const int owned = ::lchown(path.c_str(), status.st_uid, status.st_gid);
  if (!S_ISLNK(status.st_mode)) ::chmod(path.c_str(), status.st_mode & ALLPERMS);
  const std::array times{status.st_atim, status.st_mtim};
  ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

void undo_attribute(const std::string& path, const change::Attribute& old) {
  if (old.value) {
    ::lsetxattr(path.c_str(), old.name.c_str(), old.value->data(), old.value->size(), 0);
  } else {
    ::lremovexattr(path.c_str(), old.name.c_str());
  }
}

// Each of the next three first sees whether the change was made at all, or is undone already.

void undo_creation(const std::string& path) {
  if (is_there(path)) must(std::remove(path.c_str()), path);
}

void undo_rename(const std::string& path, const change::Renamed& renamed) {
  struct stat moved {};
  if (::lstat(renamed.to.c_str(), &moved) < 0) return;
  if (renamed.exchanged ? moved.st_ino != *renamed.exchanged : is_there(path)) return;
  const unsigned flags = renamed.exchanged ? RENAME_EXCHANGE : 0;
  must(::renameat2(AT_FDCWD, renamed.to.c_str(), AT_FDCWD, path.c_str(), flags), path);
  sync_folder(Path{renamed.to}.parent_path());
}

void undo_removal(const std::string& path, const change::Removed& removed, const Path& kept) {
  using enum change::Removed::Kept;
  if (is_there(path) || (removed.kept == link && ::link(kept.c_str(), path.c_str()) == 0)) return;

  // It gets its name only when it is whole.
  const Path draft = Path{path}.replace_filename(".twinvm-restoring");
  const mode_t mode = removed.status.st_mode;
  undo_creation(draft);
  if (S_ISDIR(mode)) {
    must(::mkdir(draft.c_str(), S_IRWXU), path);
  } else if (S_ISLNK(mode)) {
    must(::symlink(removed.link_target.c_str(), draft.c_str()), path);
  } else if (!S_ISREG(mode)) {
    must(::mknod(draft.c_str(), mode, removed.status.st_rdev), path);
  } else {
    const Fd file = create_private(draft);
    if (removed.kept != nothing) copy_contents(kept, 0, file, path);
    sync_file(file, path);
  }
  set_status(draft, removed.status);
  must(::rename(draft.c_str(), path.c_str()), path);
}

bool changes_a_name(const Change& change) {
  return std::holds_alternative<change::Created>(change.what) ||
         std::holds_alternative<change::Removed>(change.what) ||
         std::holds_alternative<change::Renamed>(change.what);
}

bool has_only_own_lines(const std::string& path, std::uint64_t offset) {
  std::ifstream file{path};
  file.seekg(static_cast<std::streamoff>(offset));
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("twinvm: ")) return false;
  }
  return true;
}

}  // namespace

Undo::Undo(ChangeLog& log, Position position, const std::set<std::string>& accepted,
           const std::set<std::string>& abandoned)
    : log_(log), target_(position), tracks_(log) {
  std::set<std::string> foreign;
  std::map<std::string, std::uint64_t> outputs;
  log.read(position, [&](Position at, const Change& change) {
    const std::string& path = change.path;
    if (abandoned.contains(path)) return;
    if (const auto* other = std::get_if<change::Foreign>(&change.what)) {
      if (other->after > position) foreign.insert(path);
    } else if (std::holds_alternative<change::Drained>(change.what)) {
      if (!world::is_accepted(accepted, path)) refuse_drained(path);
    } else {
      positions_.push_back(at);
      take_note_of(change);
    }
    const auto* size = std::get_if<change::Size>(&change.what);
    if (size != nullptr && size->shared) outputs.emplace(path, size->stamp.size);
  });
  for (const std::string& path : paths_) {
    if (tracks_.foreign(path)) foreign.insert(path);
  }
  for (const std::string& path : foreign) {
    if (!outputs.contains(path)) {
      if (!world::is_accepted(accepted, path)) world::refuse_changed(path);
    } else if (is_there(path)) {
      added_to_[path] = outputs.at(path);
    }
  }
}

void Undo::take_note_of(const Change& change) {
  paths_.insert(change.path);
  if (std::holds_alternative<change::Created>(change.what)) dispensable_.insert(change.path);
  // A deleted file goes by its kept link, which only checkpoints from before the deletion need.
  // That link goes with the last of them, and later ones hold the file's contents themselves.
  if (log_.was_kept_before(target_, change.path)) dispensable_.insert(change.path);
  const auto* size = std::get_if<change::Size>(&change.what);
  if (size != nullptr && size->shared) shared_.insert(change.path);

  const auto* renamed = std::get_if<change::Renamed>(&change.what);
  if (renamed == nullptr) return;
  if (dispensable_.contains(change.path)) dispensable_.insert(renamed->to);
  std::vector<std::string> moved{renamed->to};
  const std::string folder = change.path + '/';
  for (auto next = paths_.lower_bound(folder); next != paths_.end() && next->starts_with(folder);
       ++next) {
    moved.push_back(renamed->to + next->substr(change.path.size()));
  }
  paths_.insert(moved.begin(), moved.end());
}

bool Undo::touches(const Path& path) const {
  return paths_.contains(path) || (path.has_relative_path() && touches(path.parent_path()));
}

std::vector<std::string> Undo::run(const Path& folder,
                                   std::map<std::string, world::FilePtr> images) {
  images_ = std::move(images);
  for (const auto& [path, size] : added_to_) set_aside(path, size, folder);
  log_.touch();
  tracks_.erase();

  // Contents can be put back any number of times, but only while the names are as they were. So the
  // journal is cut on both sides of each change of a name.
  Position done = UINT64_MAX;
  bool cut_at_done = true;
  for (const Position position : Reversed{positions_}) {
    const Change change = log_.read_one(position);
    if (changes_a_name(change) && !cut_at_done) {
      sync_files();
      log_.cut(done);
    }
    log_.touch();
    undo(position, change);
    log_.touch();
    done = position;
    cut_at_done = changes_a_name(change);
    if (cut_at_done) {
      sync_folder(Path{change.path}.parent_path());
      log_.cut(done);
    }
  }
  sync_files();
  log_.cut(target_);
  return notes_;
}

void Undo::undo(Position position, const Change& change) {
  const std::string& path = change.path;
  std::visit(Overloaded{[&](const change::Size& size) { undo_size(path, size); },
                        [&](const change::Data& data) { undo_data(path, data); },
                        [&](const change::Created&) { undo_creation(path); },
                        [&](const change::Removed& removed) {
                          undo_removal(path, removed, log_.kept(position));
                        },
                        [&](const change::Renamed& renamed) { undo_rename(path, renamed); },
                        [&](const change::Status& old) { set_status(path, old.status); },
                        [&](const change::Attribute& old) { undo_attribute(path, old); },
                        [](const change::Foreign&) {}, [](const change::Drained&) {}},
             change.what);
}

void Undo::undo_size(const std::string& path, const change::Size& size) {
  const std::array times{timespec{.tv_nsec = UTIME_OMIT}, to_timespec(size.stamp.modified)};
  if (const auto image = images_.find(path); image != images_.end()) {
    ask_image(*image->second, {.op = Op::sync}, path);
    ::futimens(image->second->descriptor(), times.data());
    return;
  }
  const Fd* file = open(path);
  if (file == nullptr) return;
  // All that the guest had cut off has been written back by now, so someone else did this. What it
  // means for an output is seen when that is reopened.
  if (::lseek(file->get(), 0, SEEK_END) < size.stamp.size) {
    if (shared_.contains(path) || dispensable_.contains(path)) return;
    fail("{} has been cut short by someone else since the checkpoint", path);
  }
  must(::ftruncate(file->get(), size.stamp.size), path);
  ::futimens(file->get(), times.data());
}

void Undo::undo_data(const std::string& path, const change::Data& data) {
  if (const auto image = images_.find(path); image != images_.end()) {
    if (data.bytes.empty()) return;
    return ask_image(
        *image->second,
        {.op = Op::write_at, .args = {static_cast<std::int64_t>(data.offset)}, .data = data.bytes},
        path);
  }
  const Fd* file = open(path);
  if (file == nullptr || (shared_.contains(path) && std::filesystem::is_empty(path))) return;
  world::write_range(file->get(), data.offset, data.bytes, path);
}

void Undo::set_aside(const std::string& path, std::uint64_t size, const Path& folder) {
  constexpr std::string_view kExtension = ".cut";
  if (has_only_own_lines(path, size)) return;
  const auto earlier = numbered_files(folder, kExtension);
  const Path name =
      numbered_file(folder, earlier.empty() ? 1 : earlier.rbegin()->first + 1, kExtension);
  const Fd file = create_private(name);
  copy_contents(path, size, file, name);
  sync_file(file, name);
  notes_.push_back(fmt::format("others wrote to {} too; what followed the checkpoint is now in {}",
                               path, name.native()));
}

const Fd* Undo::open(const std::string& path) {
  if (const auto known = open_.find(path); known != open_.end()) return &known->second;
  if (!is_there(path) && (dispensable_.contains(path) || shared_.contains(path))) return nullptr;
  if (open_.size() == kMostOpenFiles) sync_files();
  try {
    return &(open_[path] = world::open_as_owner(path, O_WRONLY | O_NOFOLLOW));
  } catch (const Error& error) {
    fail("the guest needs {}", error.what());
  }
}

void Undo::sync_files() {
  for (const auto& [path, image] : images_) ask_image(*image, {.op = Op::sync}, path);
  for (const auto& [path, file] : open_) sync_file(file, path);
  open_.clear();
}

}  // namespace twinvm::durable
