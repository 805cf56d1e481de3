// What the Journal notes for each kind of request.

#include <fcntl.h>
#include <linux/falloc.h>

#include <cstdio>
#include <sstream>

#include "base/error.h"
#include "storage/durable/journal/journal.h"
#include "world/acting_as.h"
#include "world/descriptors.h"
#include "world/disk/qcow2_file.h"
#include "world/host_file.h"

namespace twinvm::durable {
namespace {

using world::File;

/// Each sync of the log costs as much as copying many of these.
constexpr std::uint64_t kBlock = 64 * kKiB;
/// How many are noted at once for a guest that overwrites a file from front to back.
constexpr std::uint64_t kBlocksAhead = 16;
constexpr std::uint64_t kEndOfFile = INT64_MAX;
constexpr std::size_t kMostLinkedNames = 1024;

bool may_write(const File& file) {
  const std::string path = path_to_descriptor(file.descriptor());
  return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0 ||
         (errno != EACCES && errno != EROFS);
}

std::optional<struct stat> status_at(const std::string& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 ? std::optional{status} : std::nullopt;
}

/// The start and end of what a request can overwrite. Nothing if it leaves the contents alone.
std::optional<std::pair<std::uint64_t, std::uint64_t>> reach_of(File& file,
                                                                const Request& request) {
  const auto& args = request.args;
  switch (request.op) {
    case Op::write: {
      if ((::fcntl(file.descriptor(), F_GETFL) & O_APPEND) != 0) return {{0, 0}};
      const std::uint64_t offset = world::offset_of(file);
      return {{offset, offset + request.data.size()}};
    }
    case Op::write_at: return {{args[0], args[0] + request.data.size()}};
    case Op::merge: return {{args[0], args[0] + request.data.size() / 2}};
    case Op::truncate: return {{args[0], kEndOfFile}};
    case Op::allocate:
      if ((args[0] & ~FALLOC_FL_KEEP_SIZE) == 0) return {{0, 0}};
      if ((args[0] & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) != 0) {
        return {{args[1], kEndOfFile}};
      }
      return {{args[1], static_cast<std::uint64_t>(args[1]) + args[2]}};
    case Op::open:
      if ((args[0] & (O_TRUNC | O_PATH)) == O_TRUNC && S_ISREG(file.type()) && may_write(file)) {
        return {{0, kEndOfFile}};
      }
      return std::nullopt;
    default: return std::nullopt;
  }
}

/// Of a qcow2 image, the journal notes the disk inside.
Bytes read_block(File& file, std::uint64_t offset, std::size_t size, const std::string& path) {
  Reply reply;
  if (world::is_qcow2(file)) {
    reply = file.perform(
        {.op = Op::read_at,
         .args = {static_cast<std::int64_t>(size), static_cast<std::int64_t>(offset)}});
  } else {
    world::with_reader(file.descriptor(), [&](int reader) {
      reply.data = world::read_range(reader, offset, size, path);
    });
  }
  if (reply.result < 0) fail("{}: {}", path, describe_errno(static_cast<int>(-reply.result)));
  return std::move(reply.data);
}

bool changes_status(Op op) {
  return op == Op::change_mode || op == Op::change_owner || op == Op::change_times ||
         op == Op::set_attribute || op == Op::remove_attribute;
}

}  // namespace

void Journal::before_request(File& file, const Request& request, bool shared) {
  const world::ActingAs monitor;
  if (request.op == Op::open && (request.args[0] & O_PATH) == 0 && !shared) note_use(file);
  if (file.descriptor() < 0) return;
  if (changes_status(request.op)) {
    return note([&] {
      approach(file, request, 0);
      note_status(file, request);
    });
  }
  if (!S_ISREG(file.type()) && !S_ISBLK(file.type())) return;
  if (const auto reach = reach_of(file, request)) {
    const bool resizes =
        request.op == Op::truncate || request.op == Op::allocate || world::is_qcow2(file);
    note([&] {
      approach(file, request, resizes ? kEndOfFile : reach->second);
      note_contents(file, reach->first, reach->second, shared);
    });
  }
}

void Journal::note_contents(File& file, std::uint64_t start, std::uint64_t end, bool shared) {
  unsynced_.add(file.descriptor(), file.identity());
  if (given_up_) return;
  Coverage& coverage = cover(file, shared);
  for (std::uint64_t at = start; at < std::min(end, coverage.size); at += kBlock - at % kBlock) {
    const std::uint64_t block = at / kBlock;
    if (coverage.blocks.contains(block)) continue;
    const std::uint64_t count = coverage.blocks.contains(block - 1) ? kBlocksAhead : 1;
    for (std::uint64_t next = block; next < block + count; ++next) note_block(file, next, coverage);
  }
}

Journal::Coverage& Journal::cover(File& file, bool shared) {
  const world::Identity identity = file.identity();
  if (const auto known = covered_.find(identity); known != covered_.end()) return known->second;

  const struct stat status = world::current_status(file);
  const auto path = name_of(file);
  // The contents of a file without a name are in the checkpoint.
  if (!path && status.st_nlink == 0) return covered_[identity];
  if (!path) {
    give_up(world::path_of_descriptor(file.descriptor()) + " has another name, which is not known");
    return covered_[identity];
  }
  if (path->starts_with("/proc/") || path->starts_with("/sys/")) return covered_[identity];
  if (S_ISBLK(status.st_mode)) return covered_[identity] = {.size = kEndOfFile};

  if (shared) usage_.add(*path, true);
  changed_[identity] = log_.end();
  const bool known_before = covered_before_ && covered_before_->contains(identity);
  append({*path, change::Size{world::stamp_of(status), shared}}, !known_before);
  return covered_[identity] = {.size = world::is_qcow2(file)
                                           ? kEndOfFile
                                           : static_cast<std::uint64_t>(status.st_size)};
}

void Journal::note_block(File& file, std::uint64_t block, Coverage& coverage) {
  const std::uint64_t offset = block * kBlock;
  if (offset >= coverage.size || coverage.blocks.contains(block)) return;
  if (const auto path = given_up_ ? std::nullopt : name_of(file)) {
    change::Data data{offset,
                      read_block(file, offset, std::min(kBlock, coverage.size - offset), *path)};
    // Until the new checkpoint is published, what was noted for the one before is what counts.
    const auto before = covered_before_ ? covered_before_->find(file.identity()) : covered_.end();
    const bool known_before =
        covered_before_ && before != covered_before_->end() &&
        (offset >= before->second.size || before->second.blocks.contains(block));
    append({*path, std::move(data)}, !known_before);
  }
  coverage.blocks.insert(block);
}

void Journal::note_status(File& file, const Request& request) {
  if (S_ISREG(file.type()) || S_ISDIR(file.type())) {
    unsynced_.add(file.descriptor(), file.identity());
  }
  const auto path = name_of(file);
  const auto covered = covered_.find(file.identity());
  if (!path || (covered != covered_.end() && covered->second.is_new)) return;
  changed_[file.identity()] = log_.end();
  append({*path, change::Status{world::current_status(file)}});
  if (request.op != Op::set_attribute && request.op != Op::remove_attribute) return;
  const Reply old = file.perform({.op = Op::get_attribute, .name = request.name});
  append({*path, change::Attribute{request.name,
                                   old.result < 0 ? std::nullopt : std::optional{old.data}}});
}

void Journal::before_creation(File& directory, const std::string& name) {
  const world::ActingAs monitor;
  if (directory.descriptor() < 0) return;
  note([&] {
    const auto path = entry_in(directory, name);
    creating_ = path.value_or("");
    if (!path || status_at(*path)) return;
    append({*path, change::Created{}});
    in_hand_.push_back({.path = *path});
  });
}

void Journal::created(File& file, bool is_new) {
  const world::ActingAs monitor;
  if (file.descriptor() < 0) return;
  note([&] {
    if (S_ISREG(file.type())) unsynced_.add(file.descriptor(), file.identity());
    usage_.add(creating_);
    if (is_new) {
      covered_[file.identity()] = {.is_new = true};
      return;
    }
    changed_[file.identity()] = log_.end();
    // Only those count whose files are still open, and they are among the latest.
    if (linked_.size() == kMostLinkedNames) linked_.clear();
    linked_[file.identity()] = creating_;
  });
}

void Journal::before_removal(File& directory, const std::string& name) {
  const world::ActingAs monitor;
  if (directory.descriptor() < 0) return;
  note([&] {
    if (const auto path = entry_in(directory, name)) note_removal(*path);
  });
}

/// What is made anew from a copy would lack them.
void Journal::note_attributes(const std::string& path) {
  const world::FilePtr file = world::open_on_host(AT_FDCWD, path, O_PATH | O_NOFOLLOW).file;
  if (!file || S_ISLNK(file->type())) return;
  std::istringstream names{std::string{text_of(file->perform({.op = Op::list_attributes}).data)}};
  for (std::string name; std::getline(names, name, '\0');) {
    append({path,
            change::Attribute{name, file->perform({.op = Op::get_attribute, .name = name}).data}});
  }
}

void Journal::note_removal(const std::string& path) {
  const auto status = status_at(path);
  if (!status || given_up_) return;
  const world::Identity identity = world::identity_of(*status);
  const auto covered = covered_.find(identity);
  const bool is_new = covered != covered_.end() && covered->second.is_new;

  approach(path, *status);
  if (!is_new) note_attributes(path);
  change::Removed removed{*status};
  const bool was_exchanged = exchanged_.contains(identity);
  if (S_ISLNK(status->st_mode)) removed.link_target = std::filesystem::read_symlink(path);
  if (was_exchanged || !(S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode) || is_new)) {
    removed.kept = log_.keep(path, *status);
  }
  // A copy would part ways with the file's other names, and have another inode number.
  const bool is_linked = removed.kept == change::Removed::Kept::copy && status->st_nlink > 1;
  if ((was_exchanged && removed.kept != change::Removed::Kept::link) ||
      (is_linked && changed_.contains(identity))) {
    return give_up(path + " can be kept only as a hard link, which cannot be made");
  }
  const Position position = log_.end();
  append({path, removed});
  if (removed.kept == change::Removed::Kept::link) {
    kept_[identity] = position;
  } else if (status->st_nlink == 1) {
    covered_.erase(identity);  // Another file may get its inode.
    footprints_.disown(identity);
  }
}

void Journal::before_rename(File& directory, const std::string& name, File& to,
                            const std::string& new_name, unsigned flags) {
  const world::ActingAs monitor;
  if (directory.descriptor() < 0 || to.descriptor() < 0) return;
  note([&] {
    const auto path = entry_in(directory, name);
    const auto new_path = entry_in(to, new_name);
    const auto moved = path && new_path ? status_at(*path) : std::nullopt;
    if (!moved) return;
    const auto replaced = status_at(*new_path);
    if (replaced && (world::identity_of(*replaced) == world::identity_of(*moved) ||
                     (flags & RENAME_NOREPLACE) != 0)) {
      return;
    }
    const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
    approach(*path, *moved);
    usage_.before_move(*path, *new_path);
    if (!exchanges) {
      note_removal(*new_path);
    } else if (replaced) {
      approach(*new_path, *replaced);
      usage_.before_move(*new_path, *path);
    }
    append({*path,
            change::Renamed{*new_path, exchanges ? std::optional{moved->st_ino} : std::nullopt}});
    if (exchanges && !given_up_) exchanged_[world::identity_of(*moved)] = log_.end();
    const auto linked = linked_.find(world::identity_of(*moved));
    if (linked != linked_.end() && linked->second == *path) linked->second = *new_path;
    renamed_in_.add(directory.descriptor(), directory.identity());
    renamed_in_.add(to.descriptor(), to.identity());
  });
}

/// Nothing if the entry cannot be changed anyway.
std::optional<std::string> Journal::entry_in(File& directory, const std::string& name) {
  const std::string bare = name.substr(0, name.find('/'));
  const auto path = name_of(directory);
  if (!path || bare == "." || bare == ".." || !may_write(directory)) return std::nullopt;
  unsynced_.add(directory.descriptor(), directory.identity());
  return Path{*path} / bare;
}

std::optional<std::string> Journal::name_of(const File& file) const {
  const world::Identity identity = file.identity();
  std::vector<std::string> names{world::path_of_descriptor(file.descriptor())};
  if (linked_.contains(identity)) names.push_back(linked_.at(identity));
  if (kept_.contains(identity)) names.push_back(log_.kept(kept_.at(identity)));
  for (std::string& name : names) {
    if (world::leads_to(name, identity)) return std::move(name);
  }
  return std::nullopt;
}

std::optional<std::string> Journal::linked_name(const File& file) {
  const Lock lock{mutex_};
  const auto linked = linked_.find(file.identity());
  if (linked == linked_.end() || !world::leads_to(linked->second, file.identity())) return {};
  return linked->second;
}

}  // namespace twinvm::durable
