#include "platforms/process/files/seals.h"

#include "platforms/process/files/calls.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kAgainstWrites = F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;

int seals_of(Call& call, Handle handle) {
  const OpenFiles& open = call.tree().open_files;
  const auto found = open.sealable.find(handle);
  return found == open.sealable.end() ? F_SEAL_SEAL : open.seals.at(found->second);
}

}  // namespace

void allow_sealing(Call& call, Handle handle) {
  OpenFiles& open = call.tree().open_files;
  if (const auto file = identify(call.world(), handle))
    open.seals[open.sealable[handle] = *file] = 0;
}

void heed_seals(Call& call, Handle handle) {
  OpenFiles& open = call.tree().open_files;
  const auto file = open.seals.empty() ? std::nullopt : identify(call.world(), handle);
  if (file && open.seals.contains(*file)) open.sealable[handle] = *file;
}

Result serve_seals(Call& call, int command) {
  const Handle handle = opened_as<WorldFile>(call, call.arg<int>(0)).handle;
  OpenFiles& open = call.tree().open_files;
  if (!open.sealable.contains(handle) && !call.tree().memory.cache.is_anonymous(handle))
    return -EINVAL;
  if (command == F_GET_SEALS) return seals_of(call, handle);

  const int added =
      only(F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | kAgainstWrites, call.arg<int>(2));
  if (!opened(call, call.arg<int>(0)).writable() || (seals_of(call, handle) & F_SEAL_SEAL) != 0)
    return -EPERM;
  const FileId file = open.sealable.at(handle);
  if ((added & F_SEAL_WRITE) != 0 && call.tree().memory.may_store_into(file)) return -EBUSY;
  open.seals.at(file) |= added;
  return 0;
}

bool is_sealed_against_writes(Call& call, Handle handle) {
  return (seals_of(call, handle) & kAgainstWrites) != 0;
}

void check_seals(Call& call, const Request& request, bool appends) {
  const int seals = seals_of(call, request.handle) & ~F_SEAL_SEAL;
  if (seals == 0) return;
  const auto ask_world = [&](Op op, std::int64_t whence) {
    return accepted(call.world().call({.op = op, .handle = request.handle, .args = {0, whence}}));
  };
  const std::int64_t size = load<struct stat>(ask_world(Op::stat, 0).data).st_size;
  const auto& args = request.args;
  int broken = 0;
  if (request.op == Op::truncate) {
    broken = args[0] < size ? F_SEAL_SHRINK : args[0] > size ? F_SEAL_GROW : 0;
  } else if (request.op == Op::allocate) {
    broken = (args[0] & FALLOC_FL_PUNCH_HOLE) != 0 ? kAgainstWrites
             : args[2] > size - args[1]            ? F_SEAL_GROW
                                                   : 0;
  } else {
    const std::int64_t start = appends                      ? size
                               : request.op == Op::write_at ? args[0]
                                                            : ask_world(Op::seek, SEEK_CUR).result;
    broken = kAgainstWrites | (std::ssize(request.data) > size - start ? F_SEAL_GROW : 0);
  }
  if ((seals & broken) != 0) throw Refusal{EPERM};
}

}  // namespace twinvm::process
