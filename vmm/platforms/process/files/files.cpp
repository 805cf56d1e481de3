#include "platforms/process/files/files.h"

#include <vector>

namespace twinvm::process {

void Files::inherit(World& world) {
  const Reply reply = world.call({.op = Op::inheritance});
  umask_ = static_cast<mode_t>(reply.result);
  for (const auto& inherited : load_all<InheritedDescriptor>(reply.data)) {
    const WorldFile file{inherited.handle, static_cast<mode_t>(inherited.mode & S_IFMT)};
    install(inherited.number, {file, inherited.flags}, false);
  }
}

Files::Mappable Files::mappable(int fd) const {
  const auto found = descriptors_.find(fd);
  if (found == descriptors_.end()) throw Refusal{EBADF};
  const Description& description = descriptions_.at(found->second.description);
  if (description.path_only()) throw Refusal{EBADF};
  const auto* file = description.as<WorldFile>();
  if (file == nullptr) throw Refusal{ENODEV};
  return {file->handle, file->type, description.readable(), description.writable()};
}

std::int64_t Files::release(World& world, Handle handle) {
  return release(world, handle, version_ != 1);
}

std::int64_t Files::release(World& world, Handle handle, bool keep_locks) {
  if (--holds_.at(handle) > 0) return 0;
  holds_.erase(handle);
  return world.call({.op = Op::close, .handle = handle, .args = {keep_locks ? kKeepLocks : 0}})
      .result;
}

void Files::close_on_exec(World& world) {
  std::vector<int> marked;
  for (const auto& [fd, entry] : descriptors_) {
    if (entry.close_on_exec) marked.push_back(fd);
  }
  for (const int fd : marked) close(world, fd);
}

bool Files::announce(SignalSet signals) {
  bool wanted = false;
  for (auto& [id, description] : descriptions_) {
    const auto* source = description.as<SignalSource>();
    if (source == nullptr || (source->wanted & signals) == 0) continue;
    ++description.transfers;
    wanted = true;
  }
  return wanted;
}

Files::Descriptor& Files::descriptor(int fd) {
  const auto found = descriptors_.find(fd);
  if (found == descriptors_.end()) throw Refusal{EBADF};
  return found->second;
}

Description* Files::find(ObjectId id) {
  const auto found = descriptions_.find(id);
  return found == descriptions_.end() ? nullptr : &found->second;
}

PipeEnd Files::make_pipe() {
  pipes_[next_id_] = {};
  return {next_id_++};
}

int Files::unused(std::uint64_t limit, int lowest) const {
  int fd = lowest;
  for (auto it = descriptors_.lower_bound(fd); it != descriptors_.end() && it->first == fd; ++it) {
    ++fd;
  }
  if (std::cmp_greater_equal(fd, limit)) throw Refusal{EMFILE};
  return fd;
}

int Files::install(int fd, Description description, bool close_on_exec) {
  if (const auto* file = description.as<WorldFile>()) hold(file->handle);
  if (const auto end = description.inflow()) ++pipe(*end).readers;
  if (const auto end = description.outflow()) ++pipe(*end).writers;
  const ObjectId id = next_id_++;
  descriptions_[id] = std::move(description);
  references_[id] = 1;
  descriptors_[fd] = {id, close_on_exec};
  return fd;
}

int Files::duplicate(int fd, int original, bool close_on_exec) {
  const ObjectId id = descriptor(original).description;
  ++references_.at(id);
  descriptors_[fd] = {id, close_on_exec};
  return fd;
}

std::int64_t Files::close(World& world, int fd) {
  const ObjectId id = descriptor(fd).description;
  const Description& closing = at(fd);
  const auto* file = closing.as<WorldFile>();
  if (version_ != 1 && file != nullptr && file->is_storage() && !closing.path_only() &&
      (references_.at(id) > 1 || holds_.at(file->handle) > 1)) {
    world.call({.op = Op::release_locks, .handle = file->handle});
  }
  descriptors_.erase(fd);
  if (--references_.at(id) > 0) return 0;
  references_.erase(id);
  const Description closed = std::move(descriptions_.extract(id).mapped());
  if (const auto* last = closed.as<WorldFile>()) return release(world, last->handle, false);
  if (const auto* socket = closed.as<SocketEnd>(); socket != nullptr && version_ != 1) {
    pipe(socket->out).reset = !pipe(socket->in).contents.empty();
  }
  if (const auto end = closed.inflow()) leave(*end, &Pipe::readers);
  if (const auto end = closed.outflow()) leave(*end, &Pipe::writers);
  return 0;
}

void Files::leave(PipeEnd end, unsigned Pipe::*users) {
  Pipe& shared = pipe(end);
  --(shared.*users);
  ++shared.transfers;
  if (shared.readers + shared.writers == 0) pipes_.erase(end.pipe);
}

void Files::change_directory(World& world, Handle directory) {
  hold(directory);
  const Handle previous = std::exchange(working_directory_, directory);
  if (previous != Handle::none) release(world, previous);
}

}  // namespace twinvm::process
