#pragma once

#include <set>
#include <string>
#include <vector>

#include "storage/durable/journal/footprints.h"

namespace twinvm::durable {

/// Puts the host's files back as they were at a position in the journal. If it is interrupted at
/// any point, another can finish the job.
class Undo {
 public:
  /// Changes nothing yet. Throws an Error if the journal is damaged, or if someone else has changed
  /// one of the files since and it is not `accepted`. The `abandoned` are left as they are.
  Undo(ChangeLog& log, Position position, const std::set<std::string>& accepted,
       const std::set<std::string>& abandoned = {});

  bool is_empty() const { return positions_.empty(); }

  /// Whether it will do anything to this path or to a folder above it.
  bool touches(const Path& path) const;

  /// What others had added to the guest's output is set aside in `folder`. Returns lines that tell
  /// the user of it. The contents of qcow2 `images` are put back through those, which are open.
  std::vector<std::string> run(const Path& folder,
                               std::map<std::string, world::FilePtr> images = {});

 private:
  void take_note_of(const Change& change);
  void undo(Position position, const Change& change);
  void undo_size(const std::string& path, const change::Size& size);
  void undo_data(const std::string& path, const change::Data& data);
  void set_aside(const std::string& path, std::uint64_t size, const Path& folder);
  const Fd* open(const std::string& path);
  void sync_files();

  ChangeLog& log_;
  Position target_;
  Tracks tracks_;
  std::vector<Position> positions_;
  std::set<std::string> paths_;
  std::set<std::string> dispensable_;  ///< No checkpoint's state depends on these being there.
  std::map<std::string, std::uint64_t> added_to_;  ///< Outputs, and the sizes that they are cut to.
  std::set<std::string> shared_;
  std::map<std::string, Fd> open_;
  std::map<std::string, world::FilePtr> images_;
  std::vector<std::string> notes_;
};

}  // namespace twinvm::durable
