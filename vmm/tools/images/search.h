#pragma once

#include "base/checksum.h"
#include "platforms/pc/loader/boot_plan.h"
#include "tools/images/reader.h"

namespace twinvm::images {

/// What a disk's own boot loader would give to Linux.
struct BootFiles {
  std::string name;  ///< Of the kernel, for messages.
  Bytes kernel;
  Bytes initrd;
  std::string arguments;
  bool has_openrc = false;

  Checksum checksum() const;

  void serialize(auto& archive) { archive(name, kernel, initrd, arguments, has_openrc); }
};

/// From the first file system that has a boot loader's configuration. Throws an Error that says
/// what it has found instead.
BootFiles find_boot_files(const std::vector<DiskView>& disks, Duration patience);

/// Throws an Error unless the kernel is a Linux. `cache` is as for pc::prepare_kernel.
pc::Kernel prepare_kernel(const BootFiles& files, const std::filesystem::path& cache);

}  // namespace twinvm::images
