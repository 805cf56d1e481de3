#pragma once

#include <vector>

#include "world/disk/format.h"

namespace twinvm::world {

/// A qcow2 image and the files below it, as `qemu-img` tells of them. QEMU's programs are given the
/// whole chain with each format named, so they never guess one or follow a name by themselves.
class Qcow2Chain {
 public:
  /// Changes nothing. Throws an Error if a file is missing or damaged, is its own ancestor, or is
  /// anything but a local file of a stated format.
  explicit Qcow2Chain(const std::filesystem::path& image);

  /// From the nearest down.
  std::vector<std::filesystem::path> backing_files() const;

  /// A name by which QEMU's programs open it. They leave the locking of the top file to us.
  std::string name_for_qemu() const;

  /// Writes an image with the same contents and no backing file.
  void copy_to(const std::filesystem::path& path) const;

 private:
  struct Layer {
    std::filesystem::path path;
    DiskFormat format = DiskFormat::qcow2;
  };

  static std::optional<Layer> examine(const std::filesystem::path& image);

  std::vector<Layer> layers_;
};

}  // namespace twinvm::world
