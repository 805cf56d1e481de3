// Reopening what the guest inherited, in the light of what this process was started with.

#include <fcntl.h>

#include "base/error.h"
#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/saving/reopening.h"

namespace twinvm::world {

Fd Reopening::reopen_stream(const SavedChannel& saved) {
  const std::string name = name_of_descriptor(saved.descriptor);
  const bool is_pipe = S_ISFIFO(saved.mode) || S_ISSOCK(saved.mode);
  const bool is_input = saved.descriptor == STDIN_FILENO || (saved.flags & O_ACCMODE) == O_RDONLY;
  // All that its writer had left is in the checkpoint.
  if (has_ended(saved)) return remake(saved);
  if (is_pipe && is_input && saved.input.ended) return open_file("/dev/null", O_RDONLY);

  const auto given = inherited_.find(saved.descriptor);
  if (given == inherited_.end()) {
    const std::string reason = fmt::format("the guest was using {}, which is not open now", name);
    if (saved.sent == 0 && saved.input.taken == 0) throw Unavailable{reason};
    throw Error{reason};
  }
  const bool had_input = saved.pipe && (saved.input.taken > 0 || !saved.pipe->waiting.empty());
  if (had_input && is_harmless_device(given->second->file->status()) && !resumption_.booted &&
      !resumption_.accepts(kInheritedPipes)) {
    throw Unavailable{
        fmt::format("{} was a pipe and must go on after its first {} bytes. To end it there, give "
                    "--accept-changed {}",
                    name, saved.input.taken, kInheritedPipes)};
  }
  if (is_pipe && saved.input.taken > 0) {
    if (!given->second->stream) {
      fail("{} was a pipe and must be one again, which leaves out the {} bytes already read", name,
           saved.input.taken);
    }
    notes_.push_back(fmt::format("{} was a pipe: it must go on after its first {} bytes", name,
                                 saved.input.taken));
  }
  if (is_pipe && saved.sent > 0 && resumption_.ran_on) {
    notes_.push_back(fmt::format(
        "{} was a pipe: it goes on after its first {} bytes, so any that followed come again", name,
        saved.sent));
  }
  return duplicate(saved.descriptor);
}

Fd Reopening::reopen_output(const SavedChannel& saved) {
  const std::string name = name_of_descriptor(saved.descriptor);
  if (is_redirected_elsewhere(saved)) {
    if (saved.sent > 0) {
      notes_.push_back(fmt::format("the earlier part of {} is in {}", name, saved.path));
    }
    return duplicate(saved.descriptor);
  }

  const bool redirected = is_redirected_to(saved);
  if (Fd twin = twin_of(saved)) {
    // TwinVM's own lines must move the same offset.
    if (redirected) ::dup2(twin.get(), saved.descriptor);
    return twin;
  }
  if (saved.sent == 0 && ::access(saved.path.c_str(), F_OK) < 0) return reopen_stream(saved);
  verify_output(saved, redirected);
  if (!redirected) {
    notes_.push_back(fmt::format("{} goes on in {}", name, saved.path));
    return open_as_owner(saved.path, saved.flags);
  }
  const int flags = ::fcntl(saved.descriptor, F_GETFL);
  ::fcntl(saved.descriptor, F_SETFL, (flags & ~O_APPEND) | (saved.flags & O_APPEND));
  return duplicate(saved.descriptor);
}

/// Others may have added to it, as a shell does when it says "Killed".
void Reopening::verify_output(const SavedChannel& saved, bool redirected) const {
  const auto size = static_cast<std::uint64_t>(saved.stamp.value().size);
  struct stat status {};
  checked(::stat(saved.path.c_str(), &status), fmt::format("the guest needs {}", saved.path));
  const Fd file = open_as_owner(saved.path, O_RDWR);
  const bool long_enough = std::cmp_greater_equal(status.st_size, size);
  if (long_enough && checksum_of_ends(file.get(), size, saved.path) == saved.ends &&
      (!saved.contents ||
       Attachments::matches(resumption_.blocks, *saved.contents, file.get(), size, saved.path))) {
    return;
  }

  const bool emptied = status.st_size == 0 || (redirected && !long_enough);
  if (emptied && saved.contents) {
    Attachments::write_file(resumption_.blocks, *saved.contents, file.get(), size, saved.path);
    checked(::fsync(file.get()), saved.path);
  } else if (saved.sent > 0 && !resumption_.accepts(saved.path)) {
    if (!emptied) refuse_changed(saved.path);
    fail(
        "{} has been emptied, and its {} bytes were too many to keep a copy of. Resume with >>, "
        "not with >",
        saved.path, size);
  }
}

Fd Reopening::twin_of(const SavedChannel& saved) const {
  const ChannelPtr twin = handles_.find(saved.twin);
  return twin ? duplicate(twin->file->descriptor()) : Fd{};
}

bool Reopening::is_redirected_to(const SavedChannel& saved) const {
  const auto given = inherited_.find(saved.descriptor);
  if (given == inherited_.end() || !leads_to(saved.path, given->second->file->identity())) {
    return false;
  }
  const int access = ::fcntl(saved.descriptor, F_GETFL) & O_ACCMODE;
  return access == O_RDWR || access == (saved.flags & O_ACCMODE);
}

bool Reopening::is_redirected_elsewhere(const SavedChannel& saved) const {
  const auto given = inherited_.find(saved.descriptor);
  return saved.descriptor <= STDERR_FILENO && given != inherited_.end() &&
         S_ISREG(given->second->file->type()) &&
         !leads_to(saved.path, given->second->file->identity());
}

}  // namespace twinvm::world
