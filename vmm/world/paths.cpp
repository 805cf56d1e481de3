#include "world/paths.h"

#include <linux/limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

#include "world/process_facts.h"

namespace twinvm::world {
namespace {

constexpr int kMostLinks = 40;
constexpr ino_t kProcRootInode = 1;

/// Entries of /proc/self that tell of the host or of its hold on the process, and so are the same
/// for the guest.
constexpr auto kAboutTheHost = std::to_array<std::string_view>(
    {"mounts", "mountinfo", "mountstats", "cgroup", "cpuset", "uid_map", "gid_map", "setgroups",
     "loginuid", "sessionid", "net", "ns", "coredump_filter", "oom_adj", "oom_score",
     "oom_score_adj"});

Route failing(int error) { return {.failure = Reply{-error}}; }

bool on_procfs(File& file) {
  if (file.status().st_blocks != 0) return false;  // Spares most directories the question.
  const Reply reply = file.perform({.op = Op::stat_file_system});
  return reply.result == 0 && load<struct statfs>(reply.data).f_type == PROC_SUPER_MAGIC;
}

/// Whether an entry of /proc is the monitor, one of its threads, or an id that only a guest can
/// have.
bool names_monitor(const std::string& name) {
  if (name == "self" || name == "thread-self") return true;
  int id = 0;
  if (std::from_chars(name.data(), name.data() + name.size(), id).ptr != name.data() + name.size())
    return false;
  return id >= kFirstOwnId || is_own_thread(id);
}

/// The kernel's rule against links that a stranger has planted in a place like /tmp.
bool may_follow(const File& directory, const File& link) {
  constexpr mode_t kPublic = S_ISVTX | S_IWOTH;
  const uid_t owner = link.status().st_uid;
  return (directory.status().st_mode & kPublic) != kPublic || owner == ::geteuid() ||
         owner == directory.status().st_uid;
}

class Walker {
 public:
  Walker(FilePtr root, FilePtr start, Last last, std::uint64_t resolve)
      : root_(std::move(root)), directory_(std::move(start)), last_(last), resolve_(resolve) {}

  Route walk(const std::string& path) {
    continue_with(path);
    for (;;) {
      if (auto route = step()) return *route;
    }
  }

 private:
  bool asks(std::uint64_t flags) const { return (resolve_ & flags) != 0; }

  void continue_with(std::string path) {
    if (path.starts_with('/')) directory_ = root_;
    rest_ = std::move(path);
    drop_slashes();
  }

  bool drop_slashes() {
    const std::size_t count = std::min(rest_.find_first_not_of('/'), rest_.size());
    rest_.erase(0, count);
    return count > 0;
  }

  /// Takes one component. Returns the route once it is known.
  std::optional<Route> step() {
    std::string name = rest_.empty() ? "." : rest_.substr(0, rest_.find('/'));
    rest_.erase(0, name.size());
    const bool slash = drop_slashes();
    const bool is_last = rest_.empty();

    if (!S_ISDIR(directory_->type())) return failing(ENOTDIR);
    if (is_proc_root(*directory_) && names_monitor(name) && !is_about_the_host(rest_)) {
      const std::string below = name == "self" ? rest_
                                : name == "thread-self"
                                    ? '/' + rest_
                                    : std::string{kOfAnotherId} + name + '/' + rest_;
      return Route{.failure = Reply{kLeadsToSelf, copy_of(bytes_of_text(below))}};
    }
    if (name == ".." && asks(RESOLVE_BENEATH | RESOLVE_IN_ROOT) &&
        directory_->identity() == root_->identity()) {
      if (asks(RESOLVE_BENEATH)) return failing(EXDEV);
      name = ".";
    }
    Route route{.directory = directory_, .name = slash ? name + '/' : name};
    if (is_last && last_ == Last::entry) return route;

    route.target = directory_->lookup(name);
    const FilePtr file = route.target.file;
    if (!file) return is_last ? route : failing(route.target.error);
    if (asks(RESOLVE_NO_XDEV) && file->identity().device != directory_->identity().device)
      return failing(EXDEV);
    if (S_ISLNK(file->type()) && (slash || last_ == Last::follow)) return follow(*file, slash);
    if (slash && !S_ISDIR(file->type())) return failing(ENOTDIR);
    if (is_last) return route;
    directory_ = file;
    return std::nullopt;
  }

  std::optional<Route> follow(File& link, bool slash) {
    if (++links_ > kMostLinks || asks(RESOLVE_NO_SYMLINKS)) return failing(ELOOP);
    if (!may_follow(*directory_, link)) return failing(EACCES);
    const Reply target = link.perform({.op = Op::read_link});
    if (target.result < 0) return Route{.failure = target};
    if (asks(RESOLVE_BENEATH) && text_of(target.data).starts_with('/')) return failing(EXDEV);
    continue_with(std::string{text_of(target.data)} + (slash ? "/" : "") + rest_);
    return std::nullopt;
  }

  FilePtr root_;
  FilePtr directory_;
  Last last_;
  std::uint64_t resolve_;
  std::string rest_;
  int links_ = 0;
};

}  // namespace

bool is_about_the_host(const std::string& rest) {
  // From `net`, ".." would lead to the monitor's own entries.
  return std::ranges::count(kAboutTheHost, rest.substr(0, rest.find('/'))) != 0 &&
         rest.find("..") == std::string::npos;
}

bool is_proc_root(File& file) { return file.status().st_ino == kProcRootInode && on_procfs(file); }

Route walk(const FilePtr& root, const Found& start, const std::string& path, Last last,
           std::uint64_t resolve) {
  if (path.size() >= PATH_MAX) return failing(ENAMETOOLONG);
  if (path.find('\0') != std::string::npos) return failing(EINVAL);
  if (path.starts_with('/')) return Walker{root, root, last, resolve}.walk(path);
  if (!start.file) return failing(start.error);
  if (path.empty()) return last == Last::entry ? failing(ENOENT) : Route{.target = start};
  if (resolve == 0 && S_ISDIR(start.file->type()) && on_procfs(*start.file)) {
    // An inherited directory can lie in the monitor's own part already, so go there from the top.
    const Reply above = start.file->perform({.op = Op::path_of});
    if (above.result < 0) return {.failure = above};
    return Walker{root, root, last, resolve}.walk(std::string{text_of(above.data)} + '/' + path);
  }
  const bool confined = (resolve & (RESOLVE_BENEATH | RESOLVE_IN_ROOT)) != 0;
  return Walker{confined ? start.file : root, start.file, last, resolve}.walk(path);
}

}  // namespace twinvm::world
