#pragma once

#include <map>

#include "tools/images/reader.h"

namespace twinvm::images {

/// A disk, a partition or a logical volume.
struct Volume {
  std::string name;  ///< As GRUB has it, such as "loop0,gpt1".
  std::string type;  ///< Of its file system. Empty if there is none that is known.
  std::string label;
  std::string uuid;

  /// For the user.
  std::string describe() const;
};

/// The files on a guest's disks. Nothing is mounted, and nothing is written.
class Volumes {
 public:
  /// Throws an Error if a partition reaches beyond its disk.
  Volumes(const std::vector<DiskView>& disks, Duration patience);

  const std::vector<Volume>& all() const { return all_; }
  const Volume* find(std::string_view name) const;

  /// The names in a folder. Those of folders end in a slash.
  const std::set<std::string>& list(const Volume& volume, const std::string& folder);

  /// Whether each folder on the way lists the next. The path of a folder ends in a slash.
  bool has(const Volume& volume, const std::string& path);

  /// Nothing if there is no such file. Throws an Error if it cannot be read.
  std::optional<Bytes> read(const Volume& volume, const std::string& path);

  /// The same for a small file of settings, without a byte order mark or carriage returns.
  std::optional<std::string> read_text(const Volume& volume, const std::string& path);

 private:
  Reader reader_;
  std::vector<Volume> all_;
  std::map<std::string, std::set<std::string>> listings_;
};

/// Text from a disk, fit to be put into a message.
std::string cited(std::string_view text);

}  // namespace twinvm::images
