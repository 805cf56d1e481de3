#include "world/handles.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include "base/error.h"
#include "world/host_file.h"
#include "world/inheritance.h"

namespace twinvm::world {
namespace {

/// With this many handles open, the monitor's own descriptors could cost the guest some of its own.
constexpr std::size_t kManyHandles = 64;

mode_t current_umask() {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return mask;
}

bool creates(int flags) { return (flags & (O_CREAT | O_PATH)) == O_CREAT; }

Last last_for(const Request& request) {
  const auto flags = static_cast<int>(request.args[0]);
  const bool keep = request.op == Op::open
                        ? (flags & O_NOFOLLOW) != 0 || (creates(flags) && (flags & O_EXCL) != 0)
                        : (flags & AT_SYMLINK_NOFOLLOW) != 0;
  return keep ? Last::keep : Last::follow;
}

}  // namespace

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) < 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Handles::Handles(std::unique_ptr<FileSystem> file_system) : file_system_(std::move(file_system)) {
  const std::vector<int> inherited = inherited_descriptors();
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) plug_descriptor(fd);
  }
  const Found root = file_system_->root();
  if (!root.file) fail("cannot open the root directory: {}", describe_errno(root.error));
  root_ = root.file;
  working_directory_ = file_system_->working_directory();
  inherit(inherited);
}

void Handles::inherit(const std::vector<int>& descriptors) {
  std::vector<InheritedDescriptor> list;
  for (const int fd : descriptors) {
    using enum FileSystem::Role;
    const bool is_output = fd == STDOUT_FILENO || fd == STDERR_FILENO;
    const Handle handle = fd <= STDERR_FILENO ? Handle{fd} : next_handle();
    Fd copy{checked(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "cannot take over an inherited descriptor")};
    Channel& channel =
        insert(handle, file_system_->adopt(std::make_shared<HostFile>(std::move(copy)),
                                           is_output ? standard_output : inherited));
    channel.inherited_as = fd;
    // Record locks outlast execve, so TwinVM may have been started with some.
    if (S_ISREG(channel.file->type())) locked_.try_emplace(channel.file->identity());
    inherited_.emplace(channel.file->identity(), fd);
    list.push_back({handle, fd, ::fcntl(fd, F_GETFL), channel.file->status().st_mode});
  }
  inheritance_ = {current_umask(), copy_all(list)};
}

ChannelPtr Handles::find(Handle handle) const {
  const auto found = channels_.find(handle);
  return found == channels_.end() || found->second->closing ? nullptr : found->second;
}

Handle Handles::adopt(FilePtr device) {
  const Handle handle = next_handle();
  insert(handle, file_system_->adopt(std::move(device), FileSystem::Role::device)).device = true;
  return handle;
}

Reply Handles::create_anonymous() { return opened(file_system_->create_anonymous(), -1); }

Reply Handles::make_notifier() {
  Fd fd{::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
  return fd ? opened({std::make_shared<HostFile>(std::move(fd))}, -1) : Reply{-errno};
}

Reply Handles::add_watch(const File& file, const Request& request) const {
  const ChannelPtr notifier = find(request.new_handle);
  if (!notifier) return {-EBADF};
  const std::string path = path_to_descriptor(file.descriptor());
  return {
      result_of(::inotify_add_watch(notifier->file->descriptor(), path.c_str(), request.args[1]))};
}

InheritedDescriptor Handles::take_passed(Fd fd) {
  const Handle handle = next_handle();
  const File& file = *insert(handle, std::make_shared<HostFile>(std::move(fd))).file;
  return {.handle = handle, .flags = flags_on_host(file), .mode = file.status().st_mode};
}

std::int64_t Handles::close(Handle handle, bool keep_locks) {
  const ChannelPtr channel = std::move(channels_.extract(handle).mapped());
  if (keep_locks) {
    park(*channel);
  } else {
    release_locks(*channel->file);
  }
  // Each way of closing the host's descriptor would drop the locks.
  if (keep_locks && may_be_locked(*channel->file)) return -channel->failure;

  // Standard error stays, for TwinVM's own messages.
  if (channel->inherited_as >= 0 && channel->inherited_as != STDERR_FILENO) {
    plug_descriptor(channel->inherited_as);
  }
  if (channel->failure != 0) return -channel->failure;
  const bool may_fail = channel->written && !channel->stream;
  return may_fail ? channel->file->perform({.op = Op::close}).result : 0;
}

Route Handles::route(const Request& request) const {
  return route(request.handle, request.path, last_for(request),
               request.op == Op::open ? request.args[3] : 0);
}

Route Handles::route(Handle start, const std::string& path, Last last,
                     std::uint64_t resolve) const {
  if (start == Handle::none) return walk(root_, working_directory_, path, last, resolve);
  const ChannelPtr channel = find(start);
  return walk(root_, channel ? Found{channel->file} : Found{.error = EBADF}, path, last, resolve);
}

Reply Handles::perform_on_place(File& file, const Request& request) const {
  if (journal_ != nullptr) journal_->before_request(file, request, false);
  Reply reply = file.perform(request);
  aliases_.apply(request.op, reply);
  return reply;
}

Reply Handles::open(const Route& route, const Request& request) {
  if (route.failure) return *route.failure;
  const auto flags = static_cast<int>(request.args[0]);
  const auto mode = static_cast<mode_t>(request.args[1] & ALLPERMS);
  const auto umask = static_cast<mode_t>(request.args[2] & ACCESSPERMS);
  const FilePtr& target = route.target.file;

  if (journal_ != nullptr && target) {
    journal_->before_request(*target, request, inherited_.contains(target->identity()));
  }
  Found found = route.target;
  if (creates(flags) && route.directory) {
    if (route.name.ends_with('/')) return {-EISDIR};
    const bool journalled = journal_ != nullptr && !target;
    if (journalled) journal_->before_creation(*route.directory, route.name);
    found = route.directory->create(route.name, flags, mode, umask);
    if (journalled && found.file) journal_->created(*found.file, true);
  } else if (target) {
    if ((flags & O_DIRECTORY) != 0 && !S_ISDIR(target->type())) return {-ENOTDIR};
    if ((flags & O_PATH) == 0 && S_ISLNK(target->type())) return {-ELOOP};
    const FilePtr parked = unpark(*target, flags);
    found = parked ? Found{parked} : target->open(flags, mode, umask);
  }
  // Nobody reads this FIFO yet, and the guest would wait until somebody does.
  if (found.error == ENXIO && target && S_ISFIFO(target->type()) && (flags & O_NONBLOCK) == 0) {
    return {-EAGAIN};
  }
  return opened(found, flags);
}

Reply Handles::change_entry(const Request& request) {
  const bool links = request.op == Op::link;
  const Route from = links ? route(request) : route(request.handle, request.path, Last::entry);
  if (from.failure || (links && !from.target.file)) return from.no_target();
  if (!links && request.op != Op::rename) {
    if (journal_ != nullptr && request.op == Op::remove) {
      journal_->before_removal(*from.directory, from.name);
    } else if (journal_ != nullptr) {
      journal_->before_creation(*from.directory, from.name);
    }
    return {from.directory->change_entry(from.name, request)};
  }

  const Route to = route(request.new_handle, request.name, Last::entry);
  if (to.failure) return {to.failure->result == kLeadsToSelf ? -EXDEV : to.failure->result};
  if (links) {
    if (journal_ != nullptr) journal_->before_creation(*to.directory, to.name);
    const std::int64_t result = to.directory->link(*from.target.file, to.name);
    if (journal_ != nullptr && result == 0) journal_->created(*from.target.file, false);
    return {result};
  }
  const auto flags = static_cast<unsigned>(request.args[0]);
  if (journal_ != nullptr) {
    journal_->before_rename(*from.directory, from.name, *to.directory, to.name, flags);
  }
  return {from.directory->rename(from.name, *to.directory, to.name, flags)};
}

void Handles::set_journal(Journal* journal) {
  journal_ = journal;
  for (const auto& [handle, channel] : channels_) channel->journal = journal;
}

Channel& Handles::insert(Handle handle, FilePtr file) {
  if (channels_.size() == kManyHandles) raise_descriptor_limit();
  const auto channel = std::make_shared<Channel>();
  const mode_t type = file->type();
  const bool storage = S_ISREG(type) || S_ISDIR(type) || S_ISBLK(type) || S_ISLNK(type);
  if (!storage && file->descriptor() >= 0) channel->stream.emplace(*file);
  channel->file = std::move(file);
  channel->journal = journal_;
  channels_[handle] = channel;
  return *channel;
}

Handle Handles::next_handle() { return last_ = Handle{static_cast<std::int64_t>(last_) + 1}; }

Reply Handles::opened(const Found& found, int flags) {
  if (!found.file) return {-found.error};
  const Handle handle = next_handle();
  insert(handle, found.file).opened_with = flags;
  return {static_cast<std::int64_t>(handle), copy_of(bytes_of(found.file->status().st_mode))};
}

}  // namespace twinvm::world
