#include "world/overlay/overlay.h"

#include <filesystem>

#include "world/host_file.h"
#include "world/overlay/guarded_file.h"
#include "world/overlay/overlay_file.h"

namespace twinvm::world {
namespace {

std::string path_of(File& file) {
  return std::string{text_of(file.perform({.op = Op::path_of}).data)};
}

/// Whether writing to a stream only gives output to somebody who waits for it.
bool is_plain_stream(const File& file) {
  return S_ISFIFO(file.type()) || S_ISSOCK(file.type()) || is_safe_device(file.status()) ||
         ::isatty(file.descriptor()) != 0;
}

/// As after `3>&1`.
bool is_standard_output(const File& file) {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status {};
    if (::fstat(fd, &status) == 0 && file.identity() == Identity{status.st_dev, status.st_ino}) {
      return true;
    }
  }
  return false;
}

}  // namespace

Found Overlay::root() { return {std::make_shared<OverlayFile>(tree_, tree_.root())}; }

Found Overlay::working_directory() {
  std::error_code error;
  const std::string path = std::filesystem::current_path(error);
  const Tree::Entry entry = error ? Tree::Entry{.error = error.value()} : directory_at(path);
  if (!entry.node) return {.error = entry.error};
  return {std::make_shared<OverlayFile>(tree_, entry.node)};
}

Found Overlay::create_anonymous() {
  const Tree::Entry entry = tree_.make_unnamed(tree_.root(), S_IFREG | ACCESSPERMS);
  if (!entry.node) return {.error = entry.error};
  return {std::make_shared<OverlayFile>(tree_, entry.node, O_RDWR)};
}

FilePtr Overlay::adopt(FilePtr host, Role role) {
  int flags = ::fcntl(host->descriptor(), F_GETFL);
  if (S_ISDIR(host->type())) {
    NodePtr node = directory_at(path_of(*host)).node;
    if (!node) {
      node = std::make_shared<Node>();  // Out of reach by its path, so it seems empty.
      node->status = host->status();
    }
    return std::make_shared<OverlayFile>(tree_, node, flags);
  }

  const bool is_storage = S_ISREG(host->type()) || S_ISBLK(host->type());
  // The image itself need not be writable. Its device refuses the writes to a read-only disk.
  if (is_storage && role == Role::device) flags = O_RDWR;
  const bool passes = (flags & O_ACCMODE) == O_RDONLY || role == Role::standard_output ||
                      (role == Role::inherited && is_standard_output(*host)) ||
                      (!is_storage && (role == Role::device || is_plain_stream(*host)));
  if (passes) return std::make_shared<GuardedFile>(host);

  const NodePtr node = tree_.file_for(host->status(), path_of(*host));
  if (!is_storage) return std::make_shared<OverlayFile>(tree_, node);
  // A disk's descriptor holds its locks. An inherited one has an offset that others share.
  const FilePtr original = role == Role::device ? host : host->open(O_RDONLY, 0, 0).file;
  auto file = std::make_shared<OverlayFile>(tree_, node, flags, original);
  const std::int64_t offset = host->perform({.op = Op::seek, .args = {0, SEEK_CUR}}).result;
  file->perform({.op = Op::seek, .args = {offset, SEEK_SET}});
  return file;
}

/// `path` is absolute and has no symbolic link in it.
Tree::Entry Overlay::directory_at(const std::string& path) {
  Tree::Entry entry{tree_.root()};
  for (const auto& name : std::filesystem::path{path}.relative_path()) {
    if (entry.node) entry = tree_.lookup(entry.node, name);
  }
  return entry;
}

}  // namespace twinvm::world
