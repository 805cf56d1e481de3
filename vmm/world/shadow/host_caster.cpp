#include "world/shadow/host_caster.h"

#include <fcntl.h>

#include <algorithm>

#include "base/format/serial.h"
#include "world/descriptors.h"
#include "world/disk/qcow2_file.h"
#include "world/host_file.h"
#include "world/operations.h"
#include "world/shadow/notes.h"

namespace twinvm::world {

bool shows_outside(const Request& request, const std::optional<Reply>& promised) {
  const Op op = request.op;
  if (promised) return promised->result >= 0 && (is_write(op) || op == Op::close_socket);
  const Nature nature = traits_of(op).nature;
  return nature == Nature::effect || nature == Nature::deferrable || op == Op::open;
}

Bytes HostCaster::describe() {
  Description description;
  Attachments attachments;
  attachments.begin(
      [&](PageNumber number, ByteView page) { description.blocks[number] = copy_of(page); });
  description.world = host_.save(attachments);
  const std::scoped_lock lock{host_.mutex_};
  for (const auto& [handle, channel] : host_.handles_.channels_) write_through(*channel);
  return serialise(description);
}

Bytes HostCaster::before(const Request& request) {
  if (!is_write(request.op)) return {};
  const std::scoped_lock lock{host_.mutex_};
  WriteNote note{.offset = request.args[0]};
  const ChannelPtr channel = host_.handles_.find(request.handle);
  if (channel && !channel->stream && !channel->device && channel->file->descriptor() >= 0) {
    File& file = *channel->file;
    const std::int64_t size = current_status(file).st_size;
    if (request.op == Op::write) note.offset = offset_of(file);
    // Whoever handed a descriptor down may still move its offset.
    note.appends = (flags_on_host(file) & O_APPEND) != 0 ||
                   (channel->inherited_as >= 0 && request.op == Op::write && note.offset == size);
    if (note.appends) note.offset = size;
  }
  return copy_of(bytes_of(note));
}

Bytes HostCaster::after(const Request& request, const Reply& reply) {
  const Op op = request.op;
  const bool fills = is_write(op) || op == Op::merge;
  if (!fills && op != Op::open && op != Op::create_anonymous && !sets_up_socket(op)) return {};
  const std::scoped_lock lock{host_.mutex_};
  const bool makes = op == Op::open || op == Op::create_anonymous || op == Op::make_socket;
  const Handle handle = makes ? Handle{reply.result} : request.handle;
  if (sets_up_socket(op)) return serialise(host_.sockets_.save(handle));

  // The leader may have promised to close it already.
  const auto found = host_.handles_.channels_.find(handle);
  if (reply.result < 0 || found == host_.handles_.channels_.end()) return {};
  if (fills) {
    write_through(*found->second);
    return copy_of(bytes_of(host_.output_.backlog()));
  }
  const File& file = *found->second->file;
  return copy_of(bytes_of(OpenNote{host_.handles_.aliases().known_as(file.identity()),
                                   file.identity().inode, stamp_of(file.status())}));
}

/// What this host has cached for a file server, or of the tables of a qcow2 image, would be lost
/// with it.
void HostCaster::write_through(Channel& channel) {
  File& file = *channel.file;
  if (channel.stream || (flags_on_host(file) & O_ACCMODE) == O_RDONLY) return;
  const auto [remote, is_new] = remote_.try_emplace(file.identity().device);
  if (is_new) remote->second = is_remote(path_to_descriptor(file.descriptor()));
  const bool cached = remote->second || S_ISBLK(file.type()) ||
                      (channel.copied && is_qcow2(*channel.copied->copies().at(0)));
  const std::int64_t result = cached ? file.perform({.op = Op::sync, .args = {1}}).result : 0;
  if (result < 0) {
    fail("some of what was written to {} is lost: {}", channel.name(),
         describe_errno(static_cast<int>(-result)));
  }
}

}  // namespace twinvm::world
