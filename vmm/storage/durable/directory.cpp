#include "storage/durable/directory.h"

#include <fcntl.h>
#include <sys/file.h>

#include <fstream>
#include <thread>

#include "base/clock.h"
#include "base/finally.h"
#include "base/reversed.h"

namespace twinvm::durable {
namespace {

constexpr std::string_view kDisowned = ".damaged";
constexpr const char* kDraft = "checkpoint.part";
constexpr const char* kEnding = "exit-status";
constexpr const char* kLock = "lock";

/// A process that has been killed takes a moment to let go.
constexpr Duration kLockPatience = 2s;

std::string extension_of(Kind kind) { return fmt::format(".{}", name_of(kind)); }

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::array kNames{"full", "diff", "step"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Directory::Directory(const Path& path) : path_(weakly_canonical(absolute(path))) {
  if (!path_.has_filename()) path_ = path_.parent_path();
}

void Directory::lock() {
  lock_ = open_file(path_ / kLock, O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  for (const Instant limit = Clock::now() + kLockPatience;
       ::flock(lock_.get(), LOCK_EX | LOCK_NB) < 0;) {
    if (errno != EWOULDBLOCK) fail_errno(fmt::format("cannot lock {}", path_.native()));
    if (Clock::now() > limit) fail("{} is in use by another run of TwinVM", path_.native());
    std::this_thread::sleep_for(10ms);
  }
  ::unlink((path_ / kDraft).c_str());
}

void Directory::claim() {
  make_private_folder(path_);
  lock();
  if (!list().empty()) {
    fail(
        "{} holds the checkpoints of an earlier run. Go on from them with `twinvm resume`, or "
        "remove it to start afresh",
        path_.native());
  }
  set_ending(std::nullopt);
}

bool Directory::was_used() const {
  std::error_code ignored;
  return exists(path_ / kLock, ignored);
}

bool Directory::clear_false_start() const {
  if (next_number() != 1 || ending() || !numbered_files(journal(), ".changes").empty())
    return false;
  std::error_code ignored;
  for (const char* name : {"head", "reserve", "footprints"}) remove(journal() / name, ignored);
  ::rmdir(journal().c_str());
  ::unlink((path_ / kLock).c_str());
  ::rmdir(path_.c_str());
  return true;
}

Directory::Entries Directory::list() const {
  Entries entries;
  for (const Kind kind : {Kind::full, Kind::diff, Kind::step}) {
    for (const auto& [number, path] : numbered_files(path_, extension_of(kind))) {
      entries[number] = {kind, path};
    }
  }
  return entries;
}

std::uint64_t Directory::next_number() const {
  const Entries entries = list();
  const auto disowned = numbered_files(path_, kDisowned);
  return 1 + std::max(entries.empty() ? 0 : entries.rbegin()->first,
                      disowned.empty() ? 0 : disowned.rbegin()->first);
}

std::uint64_t Directory::publish(std::uint64_t number, Kind kind,
                                 const std::function<void(state::Sink)>& write,
                                 const std::function<void()>& settle) const {
  const Path draft = path_ / kDraft;
  const Path name = numbered_file(path_, number, extension_of(kind));
  const Finally clean_up{[&] { ::unlink(draft.c_str()); }};
  const Fd file = create_private(draft);
  DirectWriter writer{file, name};
  write([&](ByteView bytes) { writer.write(bytes); });
  writer.finish();
  sync_file(file, name);
  settle();
  checked(::rename(draft.c_str(), name.c_str()), name.native());
  try {
    sync_folder(path_);
  } catch (const Error&) {
    ::unlink(name.c_str());
    throw;
  }
  return ::lseek(file.get(), 0, SEEK_CUR);
}

std::uint64_t Directory::prune(std::optional<std::uint64_t> needed) const {
  constexpr unsigned kKeptOfEach = 2;
  const Entries entries = list();
  std::error_code ignored;
  std::uint64_t oldest = 0;
  unsigned fulls = 0;
  unsigned chains = 0;
  for (const auto& [number, entry] : Reversed{entries}) {
    const bool leads_there = needed.has_value();
    if (entry.kind == Kind::full && number <= needed) needed.reset();
    if ((entry.kind == Kind::full ? fulls++ : chains) < kKeptOfEach || leads_there) {
      oldest = number;
    } else {
      remove(entry.path, ignored);
    }
    if (entry.kind != Kind::step) ++chains;
  }
  for (const auto& [number, path] : numbered_files(path_, kDisowned)) {
    if (number < oldest) remove(path, ignored);
  }
  return oldest;
}

void Directory::disown_after(std::uint64_t number) const {
  const Entries entries = list();
  for (auto newest = entries.rbegin(); newest != entries.rend() && newest->first > number;
       ++newest) {
    rename(newest->second.path, numbered_file(path_, newest->first, kDisowned));
  }
  sync_folder(path_);
}

std::optional<int> Directory::ending() const {
  int exit_status = 0;
  return std::ifstream{path_ / kEnding} >> exit_status ? std::optional{exit_status} : std::nullopt;
}

void Directory::set_ending(std::optional<int> exit_status) const {
  const Path path = path_ / kEnding;
  if (exit_status) {
    const Fd file = create_private(path);
    write_all(file.get(), bytes_of_text(fmt::format("{}\n", *exit_status)), path.native());
    sync_file(file, path);
  } else if (!remove(path)) {
    return;
  }
  sync_folder(path_);
}

}  // namespace twinvm::durable
