#include "world/overlay/node.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <cassert>
#include <sstream>

#include "base/clock.h"
#include "world/host_file.h"
#include "world/operations.h"

namespace twinvm::world {
namespace {

constexpr std::size_t kMostAttributes = 64;

timespec now() {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);
  return time;
}

bool in_group(gid_t group) { return group == ::getegid() || ::group_member(group) != 0; }

Reply ask_host(const std::string& origin, const Request& request) {
  assert(traits_of(request.op).nature == Nature::query);
  const Found found = open_on_host(AT_FDCWD, origin, O_PATH | O_NOFOLLOW);
  return found.file ? found.file->perform(request) : Reply{-found.error};
}

/// The nearest path on the host at or above a node.
std::string nearest_origin(const Node& node) {
  if (!node.origin.empty()) return node.origin;
  const NodePtr parent = node.parent.lock();
  return parent ? nearest_origin(*parent) : "/";
}

std::string path_of(const Node& node) {
  std::string path;
  const Node* at = &node;
  for (NodePtr parent; (parent = at->parent.lock()); at = parent.get())
    path.insert(0, '/' + at->name);
  if (path.empty()) path = node.origin;
  return node.status.st_nlink == 0 ? path + " (deleted)" : path;
}

std::int64_t change_mode(Node& node, mode_t mode) {
  if (S_ISLNK(node.status.st_mode)) return -EOPNOTSUPP;
  if (!node.is_ours()) return -EPERM;
  node.status.st_mode = (node.status.st_mode & S_IFMT) | (mode & ALLPERMS);
  node.touch();
  return 0;
}

std::int64_t change_owner(Node& node, uid_t user, gid_t group) {
  constexpr auto kSame = static_cast<uid_t>(-1);
  struct stat& status = node.status;
  if (user == kSame) user = status.st_uid;
  if (group == kSame) group = status.st_gid;
  const bool modest = user == status.st_uid && (group == status.st_gid || in_group(group));
  if (::geteuid() != 0 && !(node.is_ours() && modest)) return -EPERM;
  status.st_uid = user;
  status.st_gid = group;
  node.touch();
  return 0;
}

std::int64_t change_times(Node& node, std::vector<timespec> times) {
  if (times.size() != 2) return -EINVAL;
  const bool to_now = times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW;
  if (!node.is_ours() && !(to_now && node.permits(W_OK))) return to_now ? -EACCES : -EPERM;
  if (times[0].tv_nsec == UTIME_OMIT) times[0] = node.status.st_atim;
  if (times[1].tv_nsec == UTIME_OMIT) times[1] = node.status.st_mtim;
  for (timespec& time : times) {
    if (time.tv_nsec == UTIME_NOW) time = now();
    if (time.tv_nsec < 0 || time.tv_nsec >= 1s / 1ns) return -EINVAL;
  }
  node.status.st_atim = times[0];
  node.status.st_mtim = times[1];
  node.touch();
  return 0;
}

/// Copies the original's if they are not in memory yet.
std::map<std::string, Kept>& own_attributes(Node& node, const Budget& budget) {
  if (node.attributes) return *node.attributes;
  auto& attributes = node.attributes.emplace();
  std::istringstream names{
      std::string{text_of(ask_host(node.origin, {.op = Op::list_attributes}).data)}};
  for (std::string name; std::getline(names, name, '\0');) {
    attributes.emplace(
        name, budget.keep(ask_host(node.origin, {.op = Op::get_attribute, .name = name}).data));
  }
  return attributes;
}

Reply read_attributes(const Node& node, const Request& request) {
  if (!node.attributes) return ask_host(node.origin, request);
  if (request.op == Op::get_attribute) {
    const auto found = node.attributes->find(request.name);
    return found == node.attributes->end() ? Reply{-ENODATA} : reply_with(found->second.bytes());
  }
  std::string names;
  for (const auto& attribute : *node.attributes) names += attribute.first + '\0';
  return reply_with(bytes_of_text(names));
}

std::int64_t change_attribute(Node& node, const Request& request, const Budget& budget) {
  // The other namespaces mean something to the kernel, as an access list does.
  if (!request.name.starts_with("user.")) return -EOPNOTSUPP;
  if (!node.permits(W_OK)) return -EACCES;
  auto& attributes = own_attributes(node, budget);
  const bool exists = attributes.contains(request.name);
  const bool removes = request.op == Op::remove_attribute;
  if (!exists && (removes || (request.args[1] & XATTR_REPLACE) != 0)) return -ENODATA;
  if (exists && (request.args[1] & XATTR_CREATE) != 0) return -EEXIST;
  if (!exists && attributes.size() >= kMostAttributes) return -ENOSPC;
  if (removes) {
    attributes.erase(request.name);
  } else {
    attributes.insert_or_assign(request.name, budget.keep(request.data));
  }
  node.touch();
  return 0;
}

}  // namespace

void Node::touch() {
  changed = true;
  status.st_ctim = now();
}

void Node::modify() {
  touch();
  status.st_mtim = status.st_ctim;
  if (!contents || !S_ISREG(status.st_mode)) return;
  status.st_size = static_cast<off_t>(contents->size());
  status.st_blocks =
      static_cast<blkcnt_t>(round_up(contents->size(), Contents::kBlockSize) / S_BLKSIZE);
}

bool Node::permits(int access) const {
  if (as_on_host()) {
    if (::faccessat(AT_FDCWD, origin.c_str(), access, AT_EACCESS) == 0) return true;
    if (errno == EACCES) return false;
  }
  const mode_t mode = status.st_mode;
  if (::geteuid() == 0) {
    return (access & X_OK) == 0 || is_directory() || (mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
  }
  mode_t granted = mode;
  if (status.st_uid == ::geteuid()) {
    granted = mode / S_IXUSR;
  } else if (in_group(status.st_gid)) {
    granted = mode / S_IXGRP;
  }
  return (access & ~granted) == 0;
}

bool Node::is_ours() const { return ::geteuid() == 0 || ::geteuid() == status.st_uid; }

Reply Node::perform(const Request& request, const Budget& budget) {
  const auto argument = static_cast<unsigned>(request.args[1]);
  switch (request.op) {
    case Op::stat: return {0, copy_of(bytes_of(status))};
    case Op::extended_stat: return {-ENOSYS};  // The platform then makes do with stat.
    case Op::stat_file_system: return ask_host(nearest_origin(*this), request);
    case Op::access: return {permits(static_cast<int>(argument)) ? 0 : -EACCES};
    case Op::read_link:
      if (!S_ISLNK(status.st_mode)) return {-EINVAL};
      return link_target ? reply_with(link_target->bytes()) : ask_host(origin, request);
    case Op::path_of: return reply_with(bytes_of_text(path_of(*this)));
    case Op::change_mode: return {change_mode(*this, argument)};
    case Op::change_owner:
      return {change_owner(*this, argument, static_cast<gid_t>(request.args[2]))};
    case Op::change_times: return {change_times(*this, load_all<timespec>(request.data))};
    case Op::get_attribute:
    case Op::list_attributes: return read_attributes(*this, request);
    case Op::set_attribute:
    case Op::remove_attribute: return {change_attribute(*this, request, budget)};
    default: return {-EROFS};
  }
}

}  // namespace twinvm::world
