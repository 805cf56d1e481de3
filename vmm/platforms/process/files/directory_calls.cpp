// Listing directories, changing their entries, and the working directory.

#include <linux/capability.h>

#include <algorithm>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/self.h"

namespace twinvm::process {
namespace {

Result sys_getdents64(Call& call) {
  Description& directory = opened(call, call.arg<int>(0));
  const std::size_t asked = std::min<std::size_t>(call.arg<unsigned>(2), kLargestTransfer);
  const std::size_t size = call.writable(call.pointer(1), asked);
  if (size == 0 && asked > 0) return -EFAULT;

  Reply reply{-ENOTDIR};
  if (auto* file = directory.as<WorldFile>(); file != nullptr && S_ISDIR(file->type)) {
    reply = call.world().call(
        {.op = Op::list, .handle = file->handle, .args = {static_cast<std::int64_t>(size)}});
    if (reply.result == 0 && file->listed_process)
      reply = list_processes(call, *file->listed_process, size);
  } else if (auto* entry = directory.as<SelfEntry>(); entry != nullptr && S_ISDIR(entry->type)) {
    reply = world::list_from(list_self(call, *entry), entry->offset, size);
  }
  call.write(call.pointer(1), reply.data);
  return reply.result;
}

Result change_entry(Call& call, Place place, Request request) {
  const bool makes = request.op == Op::make_node || request.op == Op::make_symlink;
  place.follow = false;
  const Answer answer = ask(call, place, std::move(request));
  if (answer.own) return makes ? -EEXIST : -EPERM;
  return answer.reply.result;
}

Result make_node(Call& call, const Place& place, mode_t mode) {
  return change_entry(call, place, {.op = Op::make_node, .args = {mode, call.files().umask()}});
}

Result make_directory(Call& call, const Place& place, mode_t mode) {
  return make_node(call, place, S_IFDIR | (mode & ALLPERMS));
}

Result make_special(Call& call, const Place& place, std::uint16_t mode) {
  if (S_ISDIR(mode)) return -EPERM;
  if (S_ISCHR(mode) || S_ISBLK(mode)) return privileged(call, CAP_MKNOD, "mknod of a device");
  return make_node(call, place, (mode & S_IFMT) == 0 ? mode | S_IFREG : mode);
}

Result make_symlink(Call& call, const Place& place) {
  return change_entry(call, place, {.op = Op::make_symlink, .name = call.path(call.pointer(0))});
}

Result remove(Call& call, const Place& place, int flags) {
  return change_entry(call, place, {.op = Op::remove, .args = {only(AT_REMOVEDIR, flags)}});
}

Request towards(Op op, const Place& place, std::int64_t flags) {
  const auto* to = std::get_if<WorldPath>(&place.location);
  if (to == nullptr) throw Refusal{EXDEV};
  return {.op = op, .args = {flags}, .new_handle = to->start, .name = to->path};
}

Result rename(Call& call, const Place& from, const Place& to, unsigned flags) {
  return change_entry(call, from, towards(Op::rename, to, flags));
}

Result link(Call& call, Place from, const Place& to, int flags) {
  from.follow = (flags & AT_SYMLINK_FOLLOW) != 0;
  const Answer answer = ask_about(call, from, towards(Op::link, to, 0));
  return answer.own ? -EXDEV : answer.reply.result;
}

Result sys_linkat(Call& call) {
  const int flags = only(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH, call.arg<int>(4));
  return link(call, by_directory(call, 0, flags), by_directory(call, 2), flags);
}

/// Looking up "." in the directory is what proves that the guest may search it.
Result enter(Call& call, int directory, const std::string& path) {
  if (path.empty()) return -ENOENT;
  const Answer answer = ask(call, place_of(call, directory, path + "/.", 0),
                            {.op = Op::open, .args = {O_PATH | O_DIRECTORY}});
  if (answer.own) return call.noted_as_unsupported("chdir into /proc/self", EACCES);
  call.files().change_directory(call.world(), Handle{accepted(answer.reply.result)});
  return 0;
}

Result sys_fchdir(Call& call) {
  return call.arg<int>(0) < 0 ? -EBADF : enter(call, call.arg<int>(0), ".");
}

Result sys_getcwd(Call& call) {
  const Handle directory = call.files().working_directory();
  Bytes path = accepted(call.world().call({.op = Op::path_of, .handle = directory})).data;
  if (text_of(path).ends_with(" (deleted)")) {
    const Reply status = accepted(call.world().call({.op = Op::stat, .handle = directory}));
    if (load<struct stat>(status.data).st_nlink == 0) return -ENOENT;
  }
  path.push_back('\0');
  if (path.size() > call.arg(1)) return -ERANGE;
  call.write(call.pointer(0), path);
  return std::ssize(path);
}

Result sys_umask(Call& call) {
  const mode_t previous = call.files().umask();
  call.files().set_umask(call.arg<mode_t>(0) & ACCESSPERMS);
  return previous;
}

constexpr auto kDirectoryCalls = std::to_array<SystemCall>({
    {SYS_getdents64, sys_getdents64},
    {SYS_mkdir, [](Call& c) { return make_directory(c, by_path(c, 0), c.arg<mode_t>(1)); }},
    {SYS_mkdirat, [](Call& c) { return make_directory(c, by_directory(c, 0), c.arg<mode_t>(2)); }},
    {SYS_mknod, [](Call& c) { return make_special(c, by_path(c, 0), c.arg<mode_t>(1)); }},
    {SYS_mknodat, [](Call& c) { return make_special(c, by_directory(c, 0), c.arg<mode_t>(2)); }},
    {SYS_symlink, [](Call& c) { return make_symlink(c, by_path(c, 1)); }},
    {SYS_symlinkat, [](Call& c) { return make_symlink(c, by_directory(c, 1)); }},
    {SYS_unlink, [](Call& c) { return remove(c, by_path(c, 0), 0); }},
    {SYS_rmdir, [](Call& c) { return remove(c, by_path(c, 0), AT_REMOVEDIR); }},
    {SYS_unlinkat, [](Call& c) { return remove(c, by_directory(c, 0), c.arg<int>(2)); }},
    {SYS_rename, [](Call& c) { return rename(c, by_path(c, 0), by_path(c, 1), 0); }},
    {SYS_renameat, [](Call& c) { return rename(c, by_directory(c, 0), by_directory(c, 2), 0); }},
    {SYS_renameat2,
     [](Call& c) { return rename(c, by_directory(c, 0), by_directory(c, 2), c.arg<unsigned>(4)); }},
    {SYS_link, [](Call& c) { return link(c, by_path(c, 0), by_path(c, 1), 0); }},
    {SYS_linkat, sys_linkat},
    {SYS_chdir, [](Call& c) { return enter(c, AT_FDCWD, c.path(c.pointer(0))); }},
    {SYS_fchdir, sys_fchdir},
    {SYS_getcwd, sys_getcwd},
    {SYS_umask, sys_umask},
});

}  // namespace

SystemCalls directory_calls() { return kDirectoryCalls; }

}  // namespace twinvm::process
