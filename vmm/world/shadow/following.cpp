// What a HostShadow makes of each request that the primary has served.

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>

#include "base/finally.h"
#include "base/format/serial.h"
#include "world/acting_as.h"
#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/ioctls.h"
#include "world/operations.h"
#include "world/saving/missing.h"
#include "world/shadow/host_shadow.h"
#include "world/sockets/envelope.h"

namespace twinvm::world {
namespace {

/// Where a directory stands once it has given these entries.
std::int64_t offset_after(ByteView entries) {
  std::int64_t offset = 0;
  for (; !entries.empty();
       entries = entries.subspan(load<std::uint16_t>(entries, offsetof(dirent64, d_reclen)))) {
    offset = load<std::int64_t>(entries, offsetof(dirent64, d_off));
  }
  return offset;
}

bool sets_modes(const Request& request) {
  const Ioctl* known = request.op == Op::control ? find_ioctl(request.args[0]) : nullptr;
  return known != nullptr && (known->size == kTermiosSize || known->size == kTermios2Size);
}

/// After a takeover the guest would not find its own work.
[[noreturn]] void refuse_unshared(const std::string& path) {
  fail("the guest writes to {}, which is not on storage that both hosts see", path);
}

}  // namespace

void HostShadow::expect(const Request& request, ByteView note) {
  const std::scoped_lock lock{host_.mutex_};
  if (is_write(request.op)) write_ = load<WriteNote>(note);
  observed_ = is_on_copy(request) ? Bytes{} : observe(request);
}

void HostShadow::follow(const Request& request, const Reply& reply, ByteView note) {
  const std::scoped_lock lock{host_.mutex_};
  const Op op = request.op;
  const Traits traits = traits_of(op);
  if (traits.subject == Subject::socket) return follow_socket(request, reply, note);
  if (is_write(op) && !note.empty()) backlog_ = load<std::ptrdiff_t>(note);
  if (Open* open = op == Op::close ? find(request.handle) : nullptr) {
    if (open->kind == Kind::shared) follow_shared(*open, request, reply);
    opens_.erase(request.handle);
    handles_.close(request.handle, request.args[0] == kKeepLocks);
  }
  if (op == Op::clock && reply.result >= 0)
    host_.clocks_.keep_ahead_of(request.args[0], Duration{reply.result});
  // A lock that cannot be converted is lost.
  if (op == Op::close || traits.nature == Nature::query ||
      (reply.result < 0 && op != Op::lock_file))
    return;

  if (op == Op::open || op == Op::create_anonymous) {
    follow_open(request, reply, note);
  } else if (op == Op::make_notifier) {
    lose(Handle{reply.result}, "an inotify instance", 0, "stayed with the primary");
  } else if (traits.subject == Subject::handle) {
    if (Open* open = find(request.handle)) follow_handle(*open, request, reply);
  } else if (traits.subject == Subject::nothing || op == Op::add_watch) {
    return;
  } else if (is_on_copy(request)) {
    repeat(request, reply);
  } else if (traits.subject == Subject::entry) {
    follow_entry(request);
  }
}

auto HostShadow::find(Handle handle) const -> Open* {
  const auto found = opens_.find(handle);
  return found == opens_.end() ? nullptr : found->second.get();
}

bool HostShadow::is_on_copy(const Request& request) const {
  if (request.op == Op::create_anonymous) return true;
  const Subject subject = traits_of(request.op).subject;
  if (subject == Subject::nothing || subject == Subject::socket) return false;
  if (subject == Subject::entry) return host_.overlaid_;
  if (request.op == Op::open && (request.args[0] & O_TMPFILE) == O_TMPFILE) return true;
  if (subject == Subject::place && (!request.path.empty() || request.handle == Handle::none))
    return host_.overlaid_;
  const Open* open = find(request.handle);
  return open != nullptr && open->kind == Kind::copy;
}

/// Makes a request again, and insists on the same result.
Reply HostShadow::repeat(const Request& request, const Reply& reply) {
  Request same = request;
  if (request.op == Op::read) same.args[0] = reply.result;
  if (is_write(request.op)) same.data.resize(reply.result);
  Reply own = host_.perform(same);
  if (own.result == reply.result) return own;
  fail("its own copy of a file gives another result than the primary's: {}",
       own.result < 0 ? describe_errno(static_cast<int>(-own.result)) : std::to_string(own.result));
}

void HostShadow::add(Handle handle, FilePtr file, Open open) {
  handles_.insert(handle, std::move(file));
  handles_.last_ = std::max(handles_.last_, handle);
  opens_[handle] = std::make_shared<Open>(std::move(open));
}

void HostShadow::lose(Handle handle, const std::string& name, mode_t mode, const std::string& why) {
  const SavedChannel saved{.kind = SavedChannel::Kind::stream, .path = name, .mode = mode};
  const auto file =
      std::make_shared<MissingFile>(saved, fmt::format("it uses {}, which {}", name, why));
  if (find(handle) == nullptr)
    return add(handle, file, {.kind = Kind::lost, .name = name, .used = true});
  handles_.insert(handle, file);
  find(handle)->kind = Kind::lost;
}

void HostShadow::follow_open(const Request& request, const Reply& reply, ByteView note) {
  const Handle handle{reply.result};
  const auto mode = load<mode_t>(reply.data);
  const auto flags = static_cast<int>(request.args[0]);
  const auto theirs = load<OpenNote>(note);
  const Open* source =
      request.op == Op::open && request.path.empty() ? find(request.handle) : nullptr;
  const std::string name = source != nullptr ? source->name : request.path;
  if ((source != nullptr && source->kind == Kind::lost) ||
      (S_ISFIFO(mode) && (flags & O_PATH) == 0 &&
       (source == nullptr || source->kind == Kind::shared))) {
    return lose(handle, name, mode, "stayed with the primary");
  }
  if (source != nullptr && source->kind == Kind::stream) {
    add(handle, handles_.find(request.handle)->file, {});
    opens_[handle] = opens_.at(request.handle);
    return;
  }
  if (is_on_copy(request) && !S_ISCHR(mode)) {
    const Finally put_back{
        [this, last = std::max(handles_.last_, handle)] { handles_.last_ = last; }};
    handles_.last_ = Handle{reply.result - 1};
    repeat(request, reply);
    opens_[handle] = std::make_shared<Open>(Open{Kind::copy, name, flags});
    return handles_.aliases().add(handles_.find(handle)->file->identity(), theirs.identity);
  }

  // A path may start at a folder that this host lacks, and any use of that throws.
  const Open* start = request.path.starts_with('/') ? nullptr : find(request.handle);
  FilePtr file =
      start != nullptr && start->kind == Kind::lost ? nullptr : handles_.route(request).target.file;
  if (file && source != nullptr && file->descriptor() >= 0) {
    file = open_on_host(AT_FDCWD, path_to_descriptor(file->descriptor()), O_PATH).file;
  }
  const bool same_type = file && file->type() == (mode & S_IFMT);
  const bool lookalike = same_type && file->identity().inode != theirs.inode;
  const bool writes = S_ISREG(mode) && (flags & O_PATH) == 0 &&
                      (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY;
  const bool is_kernels = same_type && is_synthetic(*file);
  if (writes && !is_kernels && (!same_type || lookalike)) refuse_unshared(name);
  if (!same_type ||
      (lookalike && S_ISREG(mode) && !is_kernels && stamp_of(file->status()) != theirs.stamp)) {
    return lose(handle, name, mode, "this host does not have as the primary did");
  }
  handles_.aliases().add(file->identity(), theirs.identity);
  add(handle, file, {.name = name, .flags = flags, .lookalike = lookalike});
}

void HostShadow::follow_entry(const Request& request) {
  if (request.op == Op::remove) return;
  const bool names_anew = request.op == Op::link || request.op == Op::rename;
  const std::string& path = names_anew ? request.name : request.path;
  const FilePtr made =
      handles_.route(names_anew ? request.new_handle : request.handle, path, Last::keep)
          .target.file;
  if (!made) refuse_unshared(path);

  // A file that had no name has got one, so this host's copy of it is of no more use.
  const Open* source =
      request.op == Op::link && request.path.empty() ? find(request.handle) : nullptr;
  if (source == nullptr || source->kind != Kind::copy) return;
  const Identity copy = handles_.find(request.handle)->file->identity();
  handles_.aliases().add(made->identity(), handles_.aliases().known_as(copy));
  for (const auto& [handle, open] : opens_) {
    Channel& channel = *handles_.find(handle);
    if (channel.file->identity() != copy) continue;
    *open = {
        .name = path, .flags = flags_on_host(*channel.file), .offset = offset_of(*channel.file)};
    channel.file = made;
  }
}

void HostShadow::follow_socket(const Request& request, const Reply& reply, ByteView note) {
  const Handle handle = request.op == Op::make_socket ? Handle{reply.result} : request.handle;
  if (request.op == Op::close_socket) {
    sockets_.erase(handle);
    with_envelopes_.erase(handle);
  }
  if (request.op == Op::make_socket || request.op == Op::accept)
    handles_.last_ = std::max(handles_.last_, Handle{reply.result});
  if (request.op == Op::accept && reply.result >= 0 && sockets_.contains(handle) &&
      sockets_.at(handle).domain == AF_UNIX) {
    with_envelopes_.insert(Handle{reply.result});
  }
  if (request.op == Op::receive && reply.result >= 0 && with_envelopes_.contains(handle)) {
    for (const InheritedDescriptor& passed : Envelope::unpack(reply.data).rights)
      lose(passed.handle, "a descriptor that it was sent", passed.mode, "stayed with the primary");
  }
  if (!sets_up_socket(request.op)) return;
  std::optional<SavedSocket> setup;
  deserialise(note, setup);
  sockets_.erase(handle);
  if (setup && setup->domain == AF_UNIX) with_envelopes_.insert(handle);
  if (setup) sockets_.emplace(handle, std::move(*setup));
}

void HostShadow::follow_handle(Open& open, const Request& request, const Reply& reply) {
  switch (open.kind) {
    case Kind::shared: return follow_shared(open, request, reply);
    case Kind::stream: return follow_stream(open, request, reply);
    case Kind::copy:
      if (request.op == Op::list || reply.result < 0 || request.op == Op::control_file) {
        host_.perform(request);
      } else if (request.op != Op::survey && request.op != Op::sync &&
                 request.op != Op::sync_file_system) {
        repeat(request, reply);
      }
      return;
    case Kind::lost: break;
  }
  open.used = true;
  const mode_t type = handles_.find(request.handle)->file->type();
  // The end of an inherited pipe is all that is left of it, and that can be had anywhere.
  if (request.op == Op::read && reply.result == 0 && request.args[0] != 0 && S_ISFIFO(type) &&
      request.handle == Handle::standard_input) {
    add(request.handle, open_on_host(AT_FDCWD, "/dev/null", O_PATH).file, {.name = open.name});
  }
}

void HostShadow::follow_shared(Open& open, const Request& request, const Reply& reply) {
  Channel& channel = *handles_.find(request.handle);
  switch (request.op) {
    case Op::read: open.offset += reply.result; break;
    case Op::seek:
      open.at_end = open.at_end && request.args[0] == 0 && request.args[1] != SEEK_SET;
      open.offset = reply.result;
      break;
    case Op::list:
      if (reply.result > 0) open.offset = offset_after(reply.data);
      break;
    case Op::write:
      open.offset = write_.offset + reply.result;
      open.at_end = write_.appends && (open.flags & O_APPEND) == 0;
      break;
    case Op::truncate:
    case Op::allocate:
    case Op::write_at: open.at_end = false; break;
    case Op::set_append:
      open.flags = request.args[0] != 0 ? open.flags | O_APPEND : open.flags & ~O_APPEND;
      break;
    case Op::lock_file:
    case Op::lock_range: handles_.note_lock(channel, request, reply.result, open.offset); break;
    case Op::close:
    case Op::release_locks:
      if (request.args[0] != kKeepLocks && (open.flags & O_PATH) == 0 &&
          handles_.may_be_locked(*channel.file))
        handles_.release_process_locks(*channel.file, {});
      break;
    default:
      if (sets_modes(request)) open.modes = request;
  }
}

void HostShadow::follow_stream(Open& open, const Request& request, const Reply& reply) const {
  if (sets_modes(request)) open.modes = request;
  if (request.op != Op::write) return;
  std::deque<std::uint8_t>& unsent = open.unsent;
  unsent.insert(unsent.end(), request.data.begin(), request.data.begin() + reply.result);
  unsent.erase(unsent.begin(), unsent.end() - std::min(std::ssize(unsent), backlog_));
  open.sent += reply.result;
}

std::string HostShadow::obstacle() {
  const std::scoped_lock lock{host_.mutex_};
  for (const auto& [handle, open] : opens_) {
    if (open->kind == Kind::lost && open->used) return open->name;
  }
  return {};
}

}  // namespace twinvm::world
