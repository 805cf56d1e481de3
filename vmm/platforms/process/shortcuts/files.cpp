// The shortcuts for reads and writes.

#include <fmt/format.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include <atomic>

#include "base/error.h"
#include "platforms/process/files/transfer.h"
#include "platforms/process/shortcuts/shortcuts.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// How long a write may stay in the queue of a process that makes no other call.
constexpr Duration kLongestQueued = 50ms;
/// Stands for the file of /dev/null.
constexpr FileId kNothing{};

/// Counts a call that has moved all of a few bytes. Null for any other.
const WorldFile* count_transfer(Call& call, const cpu::Registers& regs, Habits::Transfers& habit) {
  if (regs.rax != call.arg(2) || regs.rax - 1 >= AREA_LARGEST_TRANSFER) return nullptr;
  const int fd = call.arg<int>(0);
  const Description& description = call.files().at(fd);
  const auto* file = description.as<WorldFile>();
  if (file == nullptr || (!S_ISREG(file->type) && !S_ISCHR(file->type))) return nullptr;
  if (habit.fd != fd || habit.description != description.id) {
    // A line to a log now and then does not break the habit.
    if (habit.heat.level > 1) {
      habit.heat.add(-habit.heat.level / 4 - 1);
      return nullptr;
    }
    habit = {.fd = fd, .description = description.id};
  }
  habit.heat.rise();
  return file;
}

/// Null unless only calls can see the habit's file, and none is special. With memory that it shares
/// with a process outside, the guest could tell that one of a write, or hear of one, with no call.
const WorldFile* plain_file(Process& process, const Habits::Transfers& habit) {
  const auto found = process.files.descriptors().find(habit.fd);
  if (found == process.files.descriptors().end() || found->second.description != habit.description)
    return nullptr;
  const Description& description = process.files.at(habit.fd);
  const auto* file = description.as<WorldFile>();
  const PageCache& cache = process.tree.memory.cache;
  const bool plain = (description.flags & (O_DIRECT | O_SYNC | O_DSYNC)) == 0 &&
                     !process.tree.open_files.sealable.contains(file->handle) &&
                     !cache.watches_any() && !(habit.file && cache.holds(*habit.file));
  return plain ? file : nullptr;
}

template <class Facts>
std::optional<Facts> facts_of(World& world, Op op, Handle handle) {
  const Reply reply = world.call({.op = op, .handle = handle});
  return reply.result < 0 ? std::nullopt : std::optional{load<Facts>(reply.data)};
}

/// The files of /proc and its like have no size or no blocks, and each call to them may do
/// something.
std::optional<FileId> identify_stored(World& world, Handle handle) {
  const auto status = facts_of<struct stat>(world, Op::stat, handle);
  if (status && S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3)) return kNothing;
  if (!status || !S_ISREG(status->st_mode) || status->st_size == 0 || status->st_blocks == 0)
    return std::nullopt;
  return FileId{status->st_dev, status->st_ino};
}

/// Near a full disk each write is made before it returns, and so has its real result.
std::int64_t room_to_queue(World& world, Handle handle) {
  constexpr std::uint64_t kReserve = 64 * kMiB;
  const auto system = facts_of<struct statfs>(world, Op::stat_file_system, handle);
  return system && system->f_bavail * system->f_frsize > kReserve ? kReserve / 4 : 0;
}

std::int64_t move_offset(World& world, Handle handle, std::int64_t by) {
  return world.call({.op = Op::seek, .handle = handle, .args = {by, SEEK_CUR}}).result;
}

[[noreturn]] void fail_on(World& world, Handle handle, std::string_view before,
                          std::string_view after) {
  const Reply path = world.call({.op = Op::path_of, .handle = handle});
  throw MappingFailure{fmt::format("{}{}{}", before, text_of(path.data), after)};
}

void write_all(World& world, Handle handle, std::int64_t position, ByteView bytes) {
  while (!bytes.empty()) {
    const std::int64_t count = world
                                   .call({.op = position < 0 ? Op::write : Op::write_at,
                                          .handle = handle,
                                          .args = {std::max<std::int64_t>(position, 0)},
                                          .data = copy_of(bytes)})
                                   .result;
    if (count <= 0) {
      fail_on(world, handle, "some of what was written to ",
              " is lost: " + describe_errno(count < 0 ? static_cast<int>(-count) : EIO));
    }
    bytes = bytes.subspan(count);
    position += position < 0 ? 0 : count;
  }
}

std::uint32_t close_cursor(std::uint32_t& cursor, std::uint32_t end) {
  return std::min(std::atomic_ref{cursor}.exchange(Controls::kClosed), end);
}

}  // namespace

void Shortcuts::note_read(Call& call, const cpu::Registers& regs) {
  Process& process = call.process();
  Habits& habits = process.habits;
  Habits::Transfers& reads = habits.reads;
  const WorldFile* file = count_transfer(call, regs, reads);
  if (file == nullptr) return;
  habits.offset += static_cast<std::int64_t>(regs.rax);
  if (reads.heat.level != Habits::Heat::kHot / 2 && !reads.heat.is_hot()) return;

  // A program that skips about has no use for it, and one that shares the offset must not have it.
  World& world = tree_.world;
  const std::int64_t expected = std::exchange(habits.offset, move_offset(world, file->handle, 0));
  if (!reads.heat.is_hot()) return;
  if (habits.offset != expected) return void(reads.heat = {});
  if (!reads.file) reads.file = identify_stored(world, file->handle);
  if (reads.file.value_or(kNothing) == kNothing || plain_file(process, reads) == nullptr ||

      !plant(process.memory(), Shortcut::read, VirtualAddress{regs.rip}) || !take_over(process)) {
    return reads.heat.give_up();
  }

  habits.read_ahead = std::clamp<std::uint64_t>(habits.read_ahead, 4 * regs.rax, AREA_BUFFER_SIZE);
  const Reply reply =
      world.call({.op = Op::read_at,
                  .handle = file->handle,
                  .args = {static_cast<std::int64_t>(habits.read_ahead), habits.offset}});
  if (reply.data.empty() ||
      !process.memory().write(process.memory().plantings().area.start + AREA_INPUT, reply.data))
    return;
  ahead_ = {file->handle, static_cast<std::uint32_t>(reply.data.size())};
  control().read_fd = reads.fd;
  control().read_end = ahead_->size;
  control().read_at = 0;
}

void Shortcuts::close_reads() {
  const auto [handle, size] = *std::exchange(ahead_, std::nullopt);
  const std::uint32_t used = close_cursor(control().read_at, size);
  Habits& habits = owner().habits;
  habits.read_ahead = used >= size / 2 ? 2 * size : size / 2;
  if (used == 0) return habits.reads.heat.add(-Habits::Heat::kHot);
  habits.offset += used;
  const std::int64_t offset = move_offset(tree_.world, handle, used);
  if (offset >= 0 && offset != habits.offset) {
    fail_on(tree_.world, handle, "a process outside has begun to use the guest's offset in ",
            "; run it with --without shortcuts");
  }
  // The input of a resumed guest may be a pipe by now.
  if (offset < 0 &&
      tree_.world.call({.op = Op::read, .handle = handle, .args = {used}}).result != used) {
    fail_on(tree_.world, handle, "cannot skip what the guest has read of ", "");
  }
}

void Shortcuts::note_write(Call& call, const cpu::Registers& regs, Shortcut shortcut) {
  Process& process = call.process();
  Habits& habits = process.habits;
  Habits::Heat& heat = habits.writes.heat;
  const bool was_hot = heat.is_hot();
  if (count_transfer(call, regs, habits.writes) == nullptr) return;
  if (heat.level == Habits::Heat::kHot / 2) habits.warming_since = call.now();
  if (!heat.is_hot()) return;
  if (!was_hot && call.now() > habits.warming_since + kLongestQueued) return void(heat = {});
  if (!vet_writes(process) || !plant(process.memory(), shortcut, VirtualAddress{regs.rip}))
    heat.give_up();
}

bool Shortcuts::vet_writes(Process& process) {
  Habits& habits = process.habits;
  Habits::Transfers& writes = habits.writes;
  const WorldFile* file = plain_file(process, writes);
  if (file == nullptr || process.facts.limits[RLIMIT_FSIZE].rlim_cur != RLIM_INFINITY) return false;
  if (!writes.file) {
    writes.file = identify_stored(tree_.world, file->handle);
    habits.room = 0;
    return writes.file && vet_writes(process);
  }
  if (writes.file == kNothing) return true;
  if (!promises_writes) return false;
  if (habits.room <= 0) habits.room = room_to_queue(tree_.world, file->handle);
  return habits.room > 0;
}

void Shortcuts::open_queue(Process& process) {
  Habits::Transfers& writes = process.habits.writes;
  if (!vet_writes(process) || !take_over(process)) return void(writes = {});
  if (ahead_ && process.habits.reads.file == writes.file) return;

  const Handle handle = process.files.at(writes.fd).as<WorldFile>()->handle;
  queue_ = writes.file == kNothing
               ? WriteQueue{Handle::none, kNever}
               : WriteQueue{handle, monotonic_now(tree_.world) + kLongestQueued};
  control().write_fd = writes.fd;
  control().write_at = 0;
}

void Shortcuts::close_queue() {
  const Handle handle = std::exchange(queue_, std::nullopt)->handle;
  const std::uint32_t used = close_cursor(control().write_at, AREA_BUFFER_SIZE);
  Process& process = owner();
  process.habits.writes.heat.add(used != 0 ? 4 : -1);
  if (used == 0 || handle == Handle::none) return;
  process.habits.room -= used;
  AddressSpace& memory = process.memory();
  VirtualAddress at = memory.plantings().area.start + AREA_OUTPUT;
  const VirtualAddress end = at + used;
  const auto take = [&](ByteSpan bytes) {
    if (!memory.read(std::exchange(at, at + bytes.size()), bytes)) {
      fail_on(tree_.world, handle, "a memory error has destroyed some of what was written to ", "");
    }
  };

  // Writes that follow one another become one.
  std::int64_t start = 0;
  Bytes run;
  while (end - at >= sizeof(QueuedWrite)) {
    QueuedWrite write;
    take(writable_bytes_of(write));
    const bool follows =
        write.position < 0 ? start < 0 : start >= 0 && write.position - start == std::ssize(run);
    if (!follows) {
      write_all(tree_.world, handle, std::exchange(start, write.position), run);
      run.clear();
    }
    const std::size_t size = std::min(write.size, end - at);
    run.resize(run.size() + size);
    take(ByteSpan{run}.last(size));
  }
  write_all(tree_.world, handle, start, run);
}

}  // namespace twinvm::process
