#pragma once

#include "storage/durable/storage.h"
#include "storage/state/stream.h"

namespace twinvm::durable {

/// What a checkpoint is a difference from: nothing, the last full one, or the one before it.
enum class Kind { full, diff, step };

std::string_view name_of(Kind kind);

/// The folder of --checkpoint-dir. It touches no file there that does not have a name of its own.
class Directory {
 public:
  struct Entry {
    Kind kind = Kind::full;
    Path path;
  };
  using Entries = std::map<std::uint64_t, Entry>;

  explicit Directory(const Path& path);

  const Path& path() const { return path_; }
  Path journal() const { return path_ / "journal"; }

  /// Whether a run has ever locked it.
  bool was_used() const;

  /// Keeps every other run out while this lives.
  void lock();

  /// Makes and locks a directory for a new guest. Throws an Error if it holds another's
  /// checkpoints.
  void claim();

  /// Removes what a run has left that never saved a checkpoint nor changed a file, and the folder
  /// if that is all. Returns whether there was such a run. It must be locked.
  bool clear_false_start() const;

  /// The checkpoints, by their numbers.
  Entries list() const;
  std::uint64_t next_number() const;

  /// Writes and syncs a file, calls `settle`, and only then gives the file its name. Returns its
  /// size. Nothing is left of it if this throws.
  std::uint64_t publish(std::uint64_t number, Kind kind,
                        const std::function<void(state::Sink)>& write,
                        const std::function<void()>& settle) const;

  /// Removes all but the last two full checkpoints and the last two chains of steps, and what leads
  /// to one that is `needed`. Returns the number of the oldest that is left.
  std::uint64_t prune(std::optional<std::uint64_t> needed = {}) const;

  /// Renames the checkpoints after this one, which are of no more use.
  void disown_after(std::uint64_t number) const;

  /// The exit status, if the guest has run to its end.
  std::optional<int> ending() const;
  void set_ending(std::optional<int> exit_status) const;

 private:
  Path path_;
  Fd lock_;
};

}  // namespace twinvm::durable
