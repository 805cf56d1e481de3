#pragma once

#include <optional>
#include <string>

#include "world/file.h"

namespace twinvm::world {

/// Hears of each change to the host's files just before it is made, so that it can be undone. The
/// change may yet fail. Files and names are as for File. No call throws or stops the change.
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
};

}  // namespace twinvm::world
