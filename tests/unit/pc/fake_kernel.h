#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"

namespace twinvm::test {

/// A 64-bit ELF executable with one segment, in which each section takes a page.
struct FakeKernel {
  struct Section {
    std::string name;
    Bytes bytes;
  };
  struct Function {
    std::string name;
    std::uint64_t offset = 0;  ///< From `linked`.
    std::uint64_t size = 0;
  };

  std::vector<Section> sections;  ///< Those with "text" in their name are executable.
  std::vector<Function> functions;
  std::uint64_t physical = 16 * kMiB;
  std::uint64_t linked = physical;

  /// With the marks of Linux, and `text` as its first section.
  static FakeKernel linux_with(Bytes text);

  Bytes elf() const;
};

/// Packs `vmlinux` as Linux's build does, with a filter that libarchive knows by this name.
Bytes make_bz_image(ByteView vmlinux, const std::string& filter);

}  // namespace twinvm::test
