// Reopening what the host does not keep for a process that has ended: files and directories that
// have no name, and the bytes in FIFOs.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include <algorithm>

#include "base/error.h"
#include "base/finally.h"
#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/saving/reopening.h"

namespace twinvm::world {
namespace {

/// Where it was, if possible: it may be too large for memory, or be given a name later.
Fd make_nameless_file(const SavedChannel& saved, bool on_disk) {
  const std::filesystem::path directory = std::filesystem::path{saved.path}.parent_path();
  if (on_disk && !saved.path.starts_with("/memfd:")) {
    Fd file{::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)};
    if (file) return file;
  }
  return Fd{checked(::memfd_create("guest", MFD_CLOEXEC), "memfd_create")};
}

/// It is made in the directory that it was in, if possible, since ".." still leads there.
Fd make_removed_directory(const SavedChannel& saved) {
  for (const std::filesystem::path& parent :
       {std::filesystem::path{saved.path}.parent_path(), std::filesystem::temp_directory_path()}) {
    std::string name = parent / ".twinvm-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) continue;
    const Finally remove{[&] { ::rmdir(name.c_str()); }};
    return open_file(name, O_RDONLY);
  }
  fail_errno(fmt::format("cannot make a stand-in for {}", saved.path));
}

Fd make_nameless_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "pipe");
  ::close(ends[1]);
  return Fd{ends[0]};
}

void set_metadata(const Fd& file, const SavedChannel& saved) {
  std::array times{timespec{.tv_nsec = UTIME_OMIT}, timespec{.tv_nsec = UTIME_OMIT}};
  if (saved.stamp) times[1] = to_timespec(saved.stamp->modified);
  if (const auto& inode = saved.inode) {
    const std::string what = fmt::format("cannot make {} as it was", saved.path);
    times = {to_timespec(inode->accessed), to_timespec(inode->modified)};
    for (const auto& [name, value] : inode->attributes) {
      checked(::fsetxattr(file.get(), name.c_str(), value.data(), value.size(), 0), what);
    }
    // One that was another user's was not the guest's to change, and cannot be given away.
    [[maybe_unused]] const int owned = ::fchown(file.get(), inode->user, inode->group);
  }
  ::fchmod(file.get(), saved.mode & ALLPERMS);
  ::futimens(file.get(), times.data());
}

}  // namespace

/// Whether all that will ever come from a pipe is in the checkpoint.
bool Reopening::has_ended(const SavedChannel& saved) const {
  return saved.pipe && saved.pipe->hung_up && (saved.writer_finished || resumption_.ran_on);
}

bool Reopening::guest_writes(const SavedChannel& saved) const {
  return std::ranges::any_of(saved_.channels, [&](const auto& entry) {
    return entry.second.identity == saved.identity && (entry.second.flags & O_ACCMODE) != O_RDONLY;
  });
}

/// Whether another process was writing to a pipe, and may have died for want of a reader.
bool Reopening::lost_writer(const SavedChannel& saved) const {
  return saved.pipe && (saved.pipe->has_writer || saved.pipe->hung_up) && !has_ended(saved) &&
         !guest_writes(saved);
}

Fd Reopening::remake(const SavedChannel& saved) {
  if (lost_writer(saved)) {
    throw Unavailable{fmt::format("the FIFO {} has lost its writer", saved.path)};
  }
  if (Fd twin = twin_of(saved)) return twin;
  auto& [file, first] = remade_[saved.identity];
  if (!file) {
    first = &saved;
    if (S_ISDIR(saved.mode)) {
      file = make_removed_directory(saved);
    } else if (S_ISFIFO(saved.mode)) {
      file = make_nameless_pipe();
    } else {
      file = make_nameless_file(saved, tree_ == nullptr);
      Attachments::write_file(resumption_.blocks, saved.contents.value(), file.get(),
                              saved.stamp.value().size, saved.path);
    }
  }
  if (saved.pipe) refills_.emplace(saved.identity, std::pair{duplicate(file.get()), &saved});
  return open_file(path_to_descriptor(file.get()), saved.flags | O_NONBLOCK);
}

/// The reader that this keeps also lets the guest's writing ends be opened in any order.
void Reopening::inspect_fifo(const SavedChannel& saved) {
  if (!saved.pipe || refills_.contains(saved.identity)) return;
  const PipeState& then = *saved.pipe;
  Fd reader = reopen_named(saved, O_RDONLY);
  const std::optional<PipeState> now = peek_pipe(reader.get());
  if (!now) refuse_changed(saved.path);

  const bool kept_by_others = now->has_writer || !now->waiting.empty();
  if (!resumption_.accepts(saved.path)) {
    if (lost_writer(saved) && !kept_by_others) {
      fail(
          "the FIFO {} has lost its writer. Start one that goes on after the first {} bytes, or "
          "name the FIFO with --accept-changed",
          saved.path, saved.input.taken);
    }
    const bool may_have_grown = !guest_writes(saved) || !resumption_.ran_on;
    const bool same = may_have_grown ? text_of(now->waiting).starts_with(text_of(then.waiting))
                                     : now->waiting == then.waiting;
    if (kept_by_others && !same && !lost_writer(saved)) refuse_changed(saved.path);
  }
  refills_.emplace(saved.identity, std::pair{std::move(reader), kept_by_others ? nullptr : &saved});
}

/// A reader learns that the writer has gone only if it was there first, so this comes last.
void Reopening::finish_remaking() {
  for (const auto& [identity, refill] : std::exchange(refills_, {})) {
    if (refill.second == nullptr) continue;
    const PipeState& pipe = refill.second->pipe.value();
    const int reader = refill.first.get();
    if (pipe.waiting.empty() && !pipe.hung_up) {
      checked(::fcntl(reader, F_SETPIPE_SZ, pipe.capacity), refill.second->path);
    } else {
      refill_pipe(open_as_owner(path_to_descriptor(reader), O_WRONLY | O_NONBLOCK).get(), pipe,
                  refill.second->path);
    }
  }
  for (const auto& [identity, remade] : std::exchange(remade_, {})) {
    set_metadata(remade.first, *remade.second);
  }
}

}  // namespace twinvm::world
