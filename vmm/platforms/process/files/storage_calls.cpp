// A file's offset, size and durability.

#include <unistd.h>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/place.h"
#include "platforms/process/files/seals.h"
#include "platforms/process/files/self.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// Sends a request about the first argument's file. One that is not the World's gets `otherwise`.
Result forward(Call& call, Request request, int otherwise) {
  request.handle = opened_as<WorldFile>(call, call.arg<int>(0), otherwise).handle;
  if (request.op == Op::truncate || request.op == Op::allocate) check_seals(call, request);
  return call.world().call(std::move(request)).result;
}

Result sys_lseek(Call& call) {
  const auto offset = call.arg<off_t>(1);
  const int whence = call.arg<int>(2);
  if (auto* file = opened(call, call.arg<int>(0)).as<WorldFile>();
      file != nullptr && file->listed_process) {
    if (offset == 0 && whence == SEEK_SET) file->listed_process = 0;
  }
  auto* entry = opened(call, call.arg<int>(0)).as<SelfEntry>();
  if (entry == nullptr) return forward(call, {.op = Op::seek, .args = {offset, whence}}, ESPIPE);
  if (whence != SEEK_SET && whence != SEEK_CUR) return -EINVAL;
  off_t target = 0;
  if (__builtin_add_overflow(offset, whence == SEEK_CUR ? entry->offset : 0, &target) ||
      target < 0) {
    return -EINVAL;
  }
  // Monitors read one again and again.
  if (target == 0 && S_ISREG(entry->type) && !call.in_version_1())
    entry->contents = copy_of(bytes_of_text(read_self(call, *entry)));
  return entry->offset = target;
}

/// Refuses to let a file grow past RLIMIT_FSIZE.
void check_growth(Call& call, const Place& place, std::int64_t size) {
  if (size < 0 || may_grow_file(call, size)) return;
  const Answer answer = ask_about(call, place, {.op = Op::stat});
  if (answer.own || load<struct stat>(accepted(answer.reply).data).st_size >= size) return;
  call.raise(SIGXFSZ);
  throw Refusal{EFBIG};
}

Result sys_ftruncate(Call& call) {
  check_growth(call, by_descriptor(call, 0), call.arg<off_t>(1));
  return forward(call, {.op = Op::truncate, .args = {call.arg<off_t>(1)}}, EINVAL);
}

Result sys_truncate(Call& call) {
  const auto length = call.arg<off_t>(1);
  if (length < 0) return -EINVAL;
  check_growth(call, by_path(call, 0), length);
  const Answer answer =
      ask(call, by_path(call, 0), {.op = Op::open, .args = {O_WRONLY | O_NONBLOCK}});
  if (answer.own || answer.reply.result == -ENXIO) return -EINVAL;
  const Handle handle{accepted(answer.reply.result)};
  call.open_files().hold(handle);
  const Reply reply = call.world().call({.op = Op::truncate, .handle = handle, .args = {length}});
  call.open_files().release(call.world(), handle);
  return reply.result;
}

Result sys_fallocate(Call& call) {
  if ((call.arg<int>(1) & FALLOC_FL_KEEP_SIZE) == 0) {
    check_growth(call, by_descriptor(call, 0), static_cast<off_t>(call.arg(2) + call.arg(3)));
  }
  const Request request{.op = Op::allocate,
                        .args = {call.arg<int>(1), call.arg<off_t>(2), call.arg<off_t>(3)}};
  return forward(call, request, ESPIPE);
}

Result sync_all(Call& call) { return forward(call, {.op = Op::sync}, EINVAL); }
Result sync_data(Call& call) { return forward(call, {.op = Op::sync, .args = {1}}, EINVAL); }

Result sys_syncfs(Call& call) { return forward(call, {.op = Op::sync_file_system}, EINVAL); }

Result sys_sync(Call& call) {
  if (!call.in_version_1()) return call.world().call({.op = Op::sync_all}).result;
  const Reply directory = call.world().call(
      {.op = Op::open, .handle = call.files().working_directory(), .args = {O_RDONLY}});
  if (directory.result < 0) return 0;
  call.world().call({.op = Op::sync_file_system, .handle = Handle{directory.result}});
  call.world().call({.op = Op::close, .handle = Handle{directory.result}});
  return 0;
}

/// Advice changes nothing that the guest can see.
Result take_advice(Call& call, int if_pipe) {
  const auto& file = opened_as<WorldFile>(call, call.arg<int>(0), if_pipe);
  return S_ISFIFO(file.type) ? -if_pipe : 0;
}

constexpr auto kStorageCalls = std::to_array<SystemCall>({
    {SYS_lseek, sys_lseek},
    {SYS_truncate, sys_truncate},
    {SYS_ftruncate, sys_ftruncate},
    {SYS_fallocate, sys_fallocate},
    {SYS_fsync, sync_all},
    {SYS_fdatasync, sync_data},
    {SYS_sync_file_range, sync_data},
    {SYS_syncfs, sys_syncfs},
    {SYS_sync, sys_sync},
    {SYS_fadvise64, [](Call& c) { return take_advice(c, ESPIPE); }},
    {SYS_readahead, [](Call& c) { return take_advice(c, EINVAL); }},
});

}  // namespace

bool may_grow_file(Call& call, std::uint64_t size) {
  return call.in_version_1() || size <= call.process().facts.limits[RLIMIT_FSIZE].rlim_cur;
}

SystemCalls storage_calls() { return kStorageCalls; }

}  // namespace twinvm::process
