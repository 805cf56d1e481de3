#include "platforms/process/files/closing.h"

#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

void close_where(Process& process, auto&& chosen) {
  for (const auto& [fd, entry] : std::map{process.files.descriptors()}) {
    if (chosen(entry)) close_descriptor(process, fd);
  }
}

}  // namespace

std::int64_t close_descriptor(Process& process, int fd) {
  ProcessTree& tree = process.tree;
  const Description& closing = process.files.at(fd);
  const auto* file = closing.as<WorldFile>();
  bool keep_locks = false;
  if (tree.version != 1 && file != nullptr && file->is_storage() && !closing.path_only()) {
    keep_locks = !tree.locks.leave(process, file->handle);
    if (!keep_locks && tree.open_files.is_shared(closing.id, file->handle)) {
      tree.world.call({.op = Op::release_locks, .handle = file->handle});
    }
  }
  return drop_description(tree, process.files.remove(fd), keep_locks);
}

void close_on_exec(Process& process) {
  close_where(process, std::mem_fn(&Files::Descriptor::close_on_exec));
}

void close_all(Process& process) {
  close_where(process, [](const Files::Descriptor& /*any*/) { return true; });
  process.files.change_directory(process.world, Handle::none);
}

std::int64_t drop_description(ProcessTree& tree, ObjectId id, bool keep_locks) {
  OpenFiles& open = tree.open_files;
  const std::optional<Description> closed = open.drop(id);
  if (!closed) return 0;
  if (const auto* file = closed->as<WorldFile>())
    return open.release(tree.world, file->handle, keep_locks);
  if (const auto* ref = closed->as<SocketRef>()) close_socket(tree, ref->socket);
  if (const auto* end = closed->as<TerminalEnd>()) close_terminal(tree, *end);
  if (const auto* pair = closed->as<SocketEnd>(); pair != nullptr && tree.version != 1) {
    open.pipe(pair->out).reset = !open.pipe(pair->in).contents.empty();
  }
  for (const auto& [end, users] :
       {std::pair{closed->inflow(), &Pipe::readers}, {closed->outflow(), &Pipe::writers}}) {
    if (!end) continue;
    open.leave(*end, users);
    if (tree.version != 1) tree.notify(end->pipe);
  }
  return 0;
}

}  // namespace twinvm::process
