#pragma once

#include <functional>
#include <set>

#include "base/child.h"

namespace twinvm::images {

/// A disk as its guest sees it.
struct DiskView {
  std::uint64_t size = 0;
  std::function<Bytes(std::uint64_t offset, std::size_t size)> read;  ///< Up to 1 MiB. May throw.
};

/// Runs `grub-fstest`, which has GRUB's own code for partitions and file systems.
///
/// That wants each disk as a raw file. It gets an empty one, and a seccomp filter stops it before
/// each read, so that those bytes can be filled in. As a guest wrote what it parses, the filter
/// also keeps it from opening any file from then on, and from the network.
class Reader {
 public:
  /// All runs together may take `patience`.
  Reader(std::vector<DiskView> disks, Duration patience);

  /// Throws an Error if it takes too long or reads too much.
  Captured run(const std::vector<std::string>& command);

 private:
  struct Disk {
    DiskView view;
    Fd file;
    std::set<std::uint64_t> filled;
  };

  int supervise(Child& child, const Fd& notices);
  bool fill_for_read(pid_t reader, int descriptor, std::size_t size);
  void fill(Disk& disk, std::uint64_t offset, std::size_t size);

  std::vector<Disk> disks_;
  Duration patience_;
  Duration spent_{};
  std::uint64_t filled_ = 0;
};

}  // namespace twinvm::images
