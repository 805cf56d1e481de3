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
  const Description& description = open_.at(found->second.description);
  if (description.path_only()) throw Refusal{EBADF};
  const auto* file = description.as<WorldFile>();
  if (file == nullptr) throw Refusal{ENODEV};
  return {file->handle, file->type, description.readable(), description.writable()};
}

void Files::inherit(const Files& parent) {
  descriptors_ = parent.descriptors_;
  for (const auto& [fd, entry] : descriptors_) open_.refer(entry.description);
  working_directory_ = parent.working_directory_;
  if (working_directory_ != Handle::none) open_.hold(working_directory_);
  umask_ = parent.umask_;
}

Files::Descriptor& Files::descriptor(int fd) {
  const auto found = descriptors_.find(fd);
  if (found == descriptors_.end()) throw Refusal{EBADF};
  return found->second;
}

int Files::unused(std::uint64_t limit, int lowest) const {
  int fd = std::max(lowest, used_below_);
  for (auto it = descriptors_.lower_bound(fd); it != descriptors_.end() && it->first == fd; ++it) {
    ++fd;
  }
  if (lowest <= used_below_) used_below_ = fd;
  if (std::cmp_greater_equal(fd, limit)) throw Refusal{EMFILE};
  return fd;
}

int Files::install(int fd, Description description, bool close_on_exec) {
  return adopt(fd, open_.add(std::move(description)), close_on_exec);
}

int Files::duplicate(int fd, int original, bool close_on_exec) {
  const ObjectId id = descriptor(original).description;
  open_.refer(id);
  return adopt(fd, id, close_on_exec);
}

int Files::adopt(int fd, ObjectId description, bool close_on_exec) {
  descriptors_[fd] = {description, close_on_exec};
  return fd;
}

ObjectId Files::remove(int fd) {
  const ObjectId id = descriptor(fd).description;
  descriptors_.erase(fd);
  used_below_ = std::min(used_below_, fd);
  return id;
}

void Files::change_directory(World& world, Handle directory) {
  if (directory != Handle::none) open_.hold(directory);
  const Handle previous = std::exchange(working_directory_, directory);
  if (previous != Handle::none) open_.release(world, previous);
}

}  // namespace twinvm::process
