// The request that the primary was serving when it was lost may have been served, in part, or not
// at all. The files tell which.

#include <fcntl.h>

#include <algorithm>

#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/operations.h"
#include "world/shadow/host_shadow.h"

namespace twinvm::world {
namespace {

/// Empty if there is no such file.
Bytes inode_of(const Route& route) {
  return route.target.file ? copy_of(bytes_of(route.target.file->identity().inode)) : Bytes{};
}

/// How much of `data` is in a file that has `added` at the place where it was to be appended.
std::size_t part_appended(ByteView added, ByteView data) {
  if (added.empty() || data.empty()) return 0;
  if (::memmem(added.data(), added.size(), data.data(), data.size()) != nullptr) return data.size();
  // A write that is cut short leaves its start at the end of the file.
  return added.size() < data.size() && same_bytes(added, data.first(added.size())) ? added.size()
                                                                                   : 0;
}

/// Leaves out of a merge the bytes that the file has already, which would count as another's.
void leave_out_merged(Request& merge, ByteView present) {
  const std::size_t half = merge.data.size() / 2;
  for (std::size_t at = 0; at < std::min(half, present.size()); ++at) {
    if (present[at] == merge.data[half + at]) merge.data[at] = present[at];
  }
}

}  // namespace

/// Something that this request changes if it succeeds. Empty for one that can be made twice.
Bytes HostShadow::observe(const Request& request) const {
  const auto entry = [this](Handle start, const std::string& path) {
    const Open* folder = path.starts_with('/') ? nullptr : find(start);
    if (folder != nullptr && folder->kind == Kind::lost) return Bytes{};
    return inode_of(handles_.route(start, path, Last::keep));
  };
  const Open* open = find(request.handle);
  if (open != nullptr && open->kind == Kind::lost && request.path.empty()) return {};
  switch (request.op) {
    case Op::open:
      return (request.args[0] & O_CREAT) != 0 ? entry(request.handle, request.path) : Bytes{};
    case Op::make_node:
    case Op::make_symlink:
    case Op::remove:
    case Op::rename: return entry(request.handle, request.path);
    case Op::link: return entry(request.new_handle, request.name);
    case Op::bind: return request.path.empty() ? Bytes{} : entry(request.new_handle, request.path);
    case Op::allocate:
      if (open == nullptr ||
          (request.args[0] & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) == 0)
        return {};
      return copy_of(bytes_of(current_status(*handles_.find(request.handle)->file).st_size));
    case Op::set_attribute:
    case Op::remove_attribute: {
      const FilePtr file = handles_.route(request).target.file;
      Reply value = file ? file->perform({.op = Op::get_attribute, .name = request.name}) : Reply{};
      value.data.push_back(value.result < 0 ? 0 : 1);
      return value.data;
    }
    default: return {};
  }
}

Reply HostShadow::settle(const Request& request) {
  Request rest = request;
  if (request.op == Op::stop) return {};
  std::unique_lock lock{host_.mutex_};
  const Open* open = find(request.handle);
  const bool on_file = open != nullptr && open->kind == Kind::shared &&
                       S_ISREG(handles_.find(request.handle)->file->type());
  if (!is_on_copy(request) && observe(request) != observed_) {
    if (request.op == Op::open) return settle_open(request);
    if (request.op == Op::link) {
      follow_entry(request);
      for (const auto& [handle, linked] : opens_) {
        if (linked->kind == Kind::shared && !linked->opened) reopen(handle, *linked);
      }
    }
    if (request.op != Op::bind) return {};
    // The socket behind that name was the primary's.
    host_.perform({.op = Op::remove, .handle = request.new_handle, .path = request.path});
  } else if (on_file && is_write(request.op)) {
    return settle_write(request);
  } else if (on_file && request.op == Op::merge) {
    with_reader(handles_.find(request.handle)->file->descriptor(), [&](int reader) {
      leave_out_merged(rest,
                       read_range(reader, request.args[0], request.data.size() / 2, open->name));
    });
  }
  lock.unlock();
  return host_.carry_out(rest);
}

/// The same bytes at the same place change nothing, so only an append has to be looked for.
Reply HostShadow::settle_write(const Request& request) {
  File& file = *handles_.find(request.handle)->file;
  std::size_t done = 0;
  if (write_.appends) {
    const std::int64_t added =
        std::max<std::int64_t>(current_status(file).st_size - write_.offset, 0);
    with_reader(file.descriptor(), [&](int reader) {
      done = part_appended(read_range(reader, write_.offset, added, find(request.handle)->name),
                           request.data);
    });
  }
  if (request.op == Op::write) {
    file.perform(
        {.op = Op::seek,
         .args = {write_.appends ? 0 : write_.offset, write_.appends ? SEEK_END : SEEK_SET}});
  }
  Request rest = request;
  rest.data.erase(rest.data.begin(), rest.data.begin() + static_cast<std::ptrdiff_t>(done));
  const std::int64_t count = rest.data.empty() ? 0 : host_.perform(rest).result;
  return {count < 0 && done == 0
              ? count
              : static_cast<std::int64_t>(done) + std::max<std::int64_t>(count, 0)};
}

/// The primary has created the file, perhaps with a mode that lets nobody open it again.
Reply HostShadow::settle_open(const Request& request) {
  const auto flags =
      static_cast<int>(request.args[0]) & ~(O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | O_DIRECT);
  const Route route = handles_.route(request);
  if (!route.target.file) return route.no_target();
  Fd fd = open_as_owner(path_to_descriptor(route.target.file->descriptor()),
                        flags | O_NONBLOCK | O_NOCTTY);
  return handles_.opened({std::make_shared<HostFile>(std::move(fd))}, flags);
}

}  // namespace twinvm::world
