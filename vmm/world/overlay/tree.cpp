#include "world/overlay/tree.h"

#include <linux/limits.h>

#include <algorithm>
#include <cstdio>

namespace twinvm::world {
namespace {

/// New inodes get numbers from here on, where a real file system is unlikely to have any.
constexpr ino_t kFirstInode = ino_t{0x7477} << 48;

constexpr nlink_t kMostLinks = 65000;
constexpr std::size_t kFilesBetweenSweeps = 4096;

std::string bare(const std::string& name) { return name.substr(0, name.find('/')); }

bool is_dots(const std::string& name) { return bare(name) == "." || bare(name) == ".."; }

bool holds(const NodePtr& ancestor, NodePtr node) {
  while (node && node != ancestor) node = node->parent.lock();
  return node != nullptr;
}

void attach(const NodePtr& directory, const std::string& name, const NodePtr& node) {
  directory->entries[bare(name)] = node;
  if (node->is_directory()) ++directory->status.st_nlink;
  directory->modify();
  node->parent = directory;
  node->name = bare(name);
  node->touch();
}

void detach(Node& directory, const std::string& name, const Node& node) {
  // Some file systems give every directory one link.
  if (node.is_directory() && directory.status.st_nlink > 1) --directory.status.st_nlink;
  directory.entries[bare(name)] = nullptr;
  directory.modify();
}

void drop_link(Node& node) {
  node.status.st_nlink = node.is_directory() ? 0 : node.status.st_nlink - 1;
  node.touch();
  if (node.is_directory()) node.entries.clear();
}

bool may_take_from(const Node& directory, const Node& node) {
  return (directory.status.st_mode & S_ISVTX) == 0 || directory.is_ours() || node.is_ours();
}

}  // namespace

Tree::Tree(std::uint64_t capacity, Custody& custody)
    : budget_{capacity / Contents::kBlockSize, custody},
      root_(std::make_shared<Node>()),
      last_inode_(kFirstInode) {
  root_->origin = '/';
  ::stat("/", &root_->status);
}

auto Tree::lookup(const NodePtr& directory, const std::string& name) -> Entry {
  const std::string key = bare(name);
  if (!directory->permits(X_OK)) return {.error = EACCES};
  if (key.size() > NAME_MAX) return {.error = ENAMETOOLONG};
  if (is_dots(key)) {
    const NodePtr parent = directory->parent.lock();
    return {key == ".." && parent ? parent : directory};
  }
  if (const auto own = directory->entries.find(key); own != directory->entries.end()) {
    return {own->second, own->second ? 0 : ENOENT};
  }
  if (directory->origin.empty() || directory->status.st_nlink == 0) return {.error = ENOENT};

  const std::string origin = (directory == root_ ? "" : directory->origin) + '/' + key;
  struct stat status {};
  if (::lstat(origin.c_str(), &status) < 0) return {.error = errno};
  NodePtr node = S_ISDIR(status.st_mode) ? directory_for(origin) : file_for(status, origin);
  if (!node->changed) node->status = status;
  node->origin = origin;
  node->parent = directory;
  node->name = key;
  return {node};
}

NodePtr Tree::directory_for(const std::string& origin) {
  if (origin == root_->origin) return root_;
  NodePtr& node = directories_[origin];
  if (!node) node = std::make_shared<Node>();
  return node;
}

std::vector<NodePtr> Tree::changed() const {
  std::vector<NodePtr> nodes{root_};
  for (const auto& entry : directories_) nodes.push_back(entry.second);
  for (const auto& entry : files_) nodes.push_back(entry.second);
  std::erase_if(nodes, [](const NodePtr& node) { return !node->changed; });
  return nodes;
}

NodePtr Tree::file_for(const struct stat& status, const std::string& origin) {
  // A guest that searches a large tree must not leave a node behind for every file in it.
  if (files_.size() > 2 * files_kept_ + kFilesBetweenSweeps) {
    std::erase_if(files_, [](const auto& entry) {
      return entry.second.use_count() == 1 && !entry.second->changed;
    });
    files_kept_ = files_.size();
  }
  NodePtr& node = files_[{status.st_dev, status.st_ino}];
  if (!node) node = std::make_shared<Node>();
  if (!node->changed) node->status = status;
  node->origin = origin;
  return node;
}

std::vector<Listed> Tree::list(const Node& directory) const {
  const NodePtr parent = directory.parent.lock();
  std::vector<Listed> entries{{0, ".", directory.status.st_ino, S_IFDIR},
                              {1, "..", (parent ? parent : root_)->status.st_ino, S_IFDIR}};
  const std::unique_ptr<DIR, int (*)(DIR*)> original{::opendir(directory.origin.c_str()),
                                                     ::closedir};
  for (const dirent* entry = nullptr; original && (entry = ::readdir(original.get())) != nullptr;) {
    if (is_dots(entry->d_name) || directory.entries.contains(entry->d_name)) continue;
    entries.push_back({std::ssize(entries), entry->d_name, entry->d_ino,
                       static_cast<mode_t>(DTTOIF(entry->d_type))});
  }
  for (const auto& [name, node] : directory.entries) {
    if (node)
      entries.push_back(
          {std::ssize(entries), name, node->status.st_ino, node->status.st_mode & S_IFMT});
  }
  return entries;
}

auto Tree::make_unnamed(const NodePtr& directory, mode_t mode) -> Entry {
  // An inode counts as a block, so that empty files cannot use up the host's memory either.
  if (budget_.left == 0) return {.error = ENOSPC};
  --budget_.left;
  const NodePtr node{new Node, [this](const Node* freed) {
                       delete freed;
                       ++budget_.left;
                     }};
  const struct stat& above = directory->status;
  const bool inherits_group = (above.st_mode & S_ISGID) != 0;
  struct stat& status = node->status;
  status.st_dev = above.st_dev;
  status.st_ino = ++last_inode_;
  status.st_mode = inherits_group && S_ISDIR(mode) ? mode | S_ISGID : mode;
  status.st_uid = ::geteuid();
  status.st_gid = inherits_group ? above.st_gid : ::getegid();
  status.st_blksize = Contents::kBlockSize;
  if (S_ISDIR(mode)) status.st_size = Contents::kBlockSize;
  if (S_ISREG(mode)) node->contents.emplace(budget_, 0);
  node->attributes.emplace();
  node->parent = directory;
  node->name = '#' + std::to_string(status.st_ino);
  node->modify();
  status.st_atim = status.st_mtim;
  return {node};
}

auto Tree::make(const NodePtr& directory, const std::string& name, mode_t mode) -> Entry {
  if (const int error = refusal_to_add(directory, name, S_ISDIR(mode))) return {.error = error};
  Entry made = make_unnamed(directory, mode);
  if (!made.node) return made;
  made.node->status.st_nlink = S_ISDIR(mode) ? 2 : 1;
  attach(directory, name, made.node);
  return made;
}

std::int64_t Tree::link(const NodePtr& directory, const std::string& name, const NodePtr& node) {
  if (const int error = refusal_to_add(directory, name, false)) return -error;
  if (node->status.st_dev != directory->status.st_dev) return -EXDEV;
  if (node->is_directory()) return -EPERM;
  if (node->status.st_nlink >= kMostLinks) return -EMLINK;
  ++node->status.st_nlink;
  attach(directory, name, node);
  return 0;
}

std::int64_t Tree::remove(const NodePtr& directory, const std::string& name, bool is_directory) {
  if (is_dots(name)) return is_directory ? (bare(name) == "." ? -EINVAL : -ENOTEMPTY) : -EISDIR;
  const auto [node, error] = lookup(directory, name);
  if (!node) return -error;
  if (name.ends_with('/') && !node->is_directory()) return -ENOTDIR;
  if (const int refusal = refusal_to_remove(*directory, *node, is_directory)) return -refusal;
  detach(*directory, name, *node);
  drop_link(*node);
  return 0;
}

std::int64_t Tree::rename(const NodePtr& from, const std::string& name, const NodePtr& to,
                          const std::string& new_name, unsigned flags) {
  const bool exchanges = flags == RENAME_EXCHANGE;
  if (flags != 0 && flags != RENAME_NOREPLACE && !exchanges) return -EINVAL;
  if (from->status.st_dev != to->status.st_dev) return -EXDEV;
  if (is_dots(name) || is_dots(new_name)) return -EBUSY;
  const auto [moved, error] = lookup(from, name);
  if (!moved) return -error;
  const auto [replaced, new_error] = lookup(to, new_name);
  if (!replaced && (new_error != ENOENT || exchanges)) return -new_error;
  if (to->status.st_nlink == 0) return -ENOENT;
  if (replaced && flags == RENAME_NOREPLACE) return -EEXIST;
  if (!moved->is_directory() && (name.ends_with('/') || new_name.ends_with('/'))) return -ENOTDIR;
  if (holds(moved, to)) return -EINVAL;
  if (replaced && holds(replaced, from)) return exchanges ? -EINVAL : -ENOTEMPTY;
  if (moved == replaced) return 0;
  if (!from->permits(W_OK) || !to->permits(W_OK)) return -EACCES;
  if (!may_take_from(*from, *moved)) return -EPERM;
  if (replaced && !exchanges) {
    if (const int refusal = refusal_to_remove(*to, *replaced, moved->is_directory()))
      return -refusal;
    drop_link(*replaced);
  }

  detach(*from, name, *moved);
  if (replaced) detach(*to, new_name, *replaced);
  attach(to, new_name, moved);
  if (exchanges) attach(from, name, replaced);
  return 0;
}

int Tree::refusal_to_add(const NodePtr& directory, const std::string& name, bool is_directory) {
  const Entry existing = lookup(directory, name);
  if (existing.error != ENOENT) return existing.node ? EEXIST : existing.error;
  if (directory->status.st_nlink == 0 || (name.ends_with('/') && !is_directory)) return ENOENT;
  return directory->permits(W_OK) ? 0 : EACCES;
}

int Tree::refusal_to_remove(const Node& directory, const Node& node, bool as_directory) const {
  if (!directory.permits(W_OK)) return EACCES;
  if (!may_take_from(directory, node)) return EPERM;
  if (node.is_directory() != as_directory) return as_directory ? ENOTDIR : EISDIR;
  if (!as_directory) return 0;
  if (node.status.st_dev != directory.status.st_dev) return EBUSY;
  return list(node).size() > 2 ? ENOTEMPTY : 0;
}

}  // namespace twinvm::world
