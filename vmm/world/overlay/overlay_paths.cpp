// OverlayFile as a position in the tree: opening it, and the entries below it.

#include "world/host_file.h"
#include "world/overlay/guarded_file.h"
#include "world/overlay/overlay_file.h"

namespace twinvm::world {
namespace {

int access_for(int flags) {
  const int mode = flags & O_ACCMODE;
  return (mode != O_WRONLY ? R_OK : 0) | (mode != O_RDONLY || (flags & O_TRUNC) != 0 ? W_OK : 0);
}

}  // namespace

Found OverlayFile::open(int flags, mode_t mode, mode_t umask) {
  if ((flags & O_PATH) != 0) return opened({node_}, O_PATH);
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    if (!node_->permits(W_OK)) return {.error = EACCES};
    return opened(tree_.make_unnamed(node_, S_IFREG | (mode & ~umask)), flags);
  }
  if (S_ISLNK(type())) return {.error = ELOOP};
  if (S_ISDIR(type()) && (access_for(flags) != R_OK || (flags & O_CREAT) != 0))
    return {.error = EISDIR};
  if (!node_->permits(access_for(flags))) return {.error = EACCES};
  if (S_ISDIR(type())) return opened({node_}, flags);
  return S_ISREG(type()) ? open_regular(flags) : open_special(*node_, flags);
}

Found OverlayFile::open_regular(int flags) {
  const bool truncates = (flags & O_TRUNC) != 0;
  Found original{original_};
  if (!original_ && !node_->origin.empty()) {
    original = open_on_host(AT_FDCWD, node_->origin, O_RDONLY | O_NOFOLLOW);
    if (!original.file && !truncates) return original;
  }
  if (truncates) {
    if (!node_->contents) node_->contents.emplace(tree_.budget(), 0);
    node_->contents->resize(0);
    node_->modify();
  }
  return {std::make_shared<OverlayFile>(tree_, node_, flags, original.file)};
}

Found OverlayFile::opened(const Tree::Entry& entry, int flags) {
  if (!entry.node) return {.error = entry.error};
  return {std::make_shared<OverlayFile>(tree_, entry.node, flags)};
}

Found OverlayFile::lookup(const std::string& name) {
  return opened(tree_.lookup(node_, name), O_PATH);
}

Found OverlayFile::create(const std::string& name, int flags, mode_t mode, mode_t umask) {
  const Tree::Entry made = tree_.make(node_, name, S_IFREG | (mode & ~umask));
  if (made.error != EEXIST || (flags & O_EXCL) != 0) return opened(made, flags);
  const Found existing = lookup(name);
  return existing.file ? existing.file->open(flags, mode, umask) : existing;
}

std::int64_t OverlayFile::change_entry(const std::string& name, const Request& request) {
  switch (request.op) {
    case Op::make_node: {
      const auto mode = static_cast<mode_t>(request.args[0] & ~(request.args[1] & ACCESSPERMS));
      if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode)) return -EPERM;
      return -tree_.make(node_, name, mode).error;
    }
    case Op::make_symlink: {
      if (request.name.empty()) return -ENOENT;
      const Tree::Entry made = tree_.make(node_, name, S_IFLNK | ACCESSPERMS);
      if (!made.node) return -made.error;
      made.node->link_target = tree_.budget().keep(copy_of(bytes_of_text(request.name)));
      made.node->status.st_size = std::ssize(request.name);
      return 0;
    }
    case Op::remove: return tree_.remove(node_, name, (request.args[0] & AT_REMOVEDIR) != 0);
    default: return -EROFS;
  }
}

std::int64_t OverlayFile::rename(const std::string& name, File& to, const std::string& new_name,
                                 unsigned flags) {
  const auto* directory = dynamic_cast<OverlayFile*>(&to);
  return directory != nullptr ? tree_.rename(node_, name, directory->node_, new_name, flags)
                              : -EXDEV;
}

std::int64_t OverlayFile::link(File& source, const std::string& name) {
  const auto* file = dynamic_cast<OverlayFile*>(&source);
  return file != nullptr ? tree_.link(node_, name, file->node_) : -EXDEV;
}

}  // namespace twinvm::world
