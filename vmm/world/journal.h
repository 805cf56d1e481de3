#pragma once

#include <optional>
#include <string>
#include <vector>

#include "world/file.h"

namespace twinvm::world {

struct SavedWorld;

/// Hears of each change to the host's files just before it is made, so that it can be undone. The
/// change may yet fail. Files and names are as for File. A call throws, and so stops the
/// change, only if a later resume would otherwise go wrong unnoticed.
class Journal {
 public:
  virtual ~Journal() = default;

  /// The request may be any on a handle or a place. `shared` says that TwinVM inherited the file,
  /// so that others may be writing to it too.
  virtual void before_request(File& file, const Request& request, bool shared) = 0;

  virtual void before_creation(File& directory, const std::string& name) = 0;
  virtual void before_removal(File& directory, const std::string& name) = 0;
  virtual void before_rename(File& directory, const std::string& name, File& to,
                             const std::string& new_name, unsigned flags) = 0;

  /// The entry that `before_creation` announced now leads to this file, which is new or was linked.
  virtual void created(File& file, bool is_new) = 0;

  /// The request in hand is over.
  virtual void after_request() = 0;

  /// A name that the guest has linked a file to, if it still holds.
  virtual std::optional<std::string> linked_name(const File& file) = 0;

  /// How many of a file's hard links are the journal's own.
  virtual std::size_t links_kept(const File& file) = 0;

  /// Bytes have gone into a FIFO that the guest opened, or with a negative count out of it.
  virtual void through_fifo(const File& file, std::int64_t count) = 0;

  /// Completes a World that is being saved.
  virtual void add_used_files(SavedWorld& saved) = 0;
};

/// A file that is kept in one or two of the host's, and itself tells the journal of their changes.
class Copied {
 public:
  virtual ~Copied() = default;

  /// Those that are up to date. Of a lone one, even if it has failed.
  virtual std::vector<FilePtr> copies() const = 0;

  Journal* journal = nullptr;
  bool had_mirror = false;
};

}  // namespace twinvm::world
