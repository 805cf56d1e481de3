#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/replica/platform.h"

namespace twinvm {

namespace symbols {
class Object;
}

/// Names a guest's addresses, and finds the addresses of names. It reads the files that the areas
/// name, each once, and knows nothing of one that is gone. Any thread may call.
class SymbolMap {
 public:
  struct Extent {
    VirtualAddress start;
    std::uint64_t size = 0;
  };

  /// Whatever is not known is empty.
  struct Label {
    std::string region;  ///< "heap", "stack", "anonymous", "kernel", or a file's last name.
    std::string section;
    std::string symbol;  ///< The function or variable.
    std::string source;  ///< FILE:LINE, for code.
  };

  using Areas = std::span<const Area>;

  /// `symbols` are those that are in no file. Each reaches to the next.
  explicit SymbolMap(std::vector<Symbol> symbols);
  SymbolMap(const SymbolMap&) = delete;
  SymbolMap& operator=(const SymbolMap&) = delete;
  ~SymbolMap();

  Label label(Areas areas, VirtualAddress address) const;

  /// An ELF file that a guest has loaded. Its Object may be used while no other thread calls here.
  struct Module {
    symbols::Object* object = nullptr;
    std::string path;
    std::uint64_t bias = 0;  ///< From linked addresses to the guest's.
    Extent extent;
  };
  /// In the order of addresses.
  std::vector<Module> modules(Areas areas) const;

  /// The same memory, but with each file's zeros apart from the heap or the anonymous memory that
  /// they may be joined with, and named after the file. So no area is in two regions.
  std::vector<Area> divided(Areas areas) const;

  /// Checksums of the ELF files that have been consulted, by their paths.
  using Fingerprints = std::map<std::string, std::uint64_t>;
  Fingerprints fingerprints() const;

  /// Treats the files that have changed since as gone, and returns their paths. Call it first.
  std::vector<std::string> forget_changed(const Fingerprints& fingerprints);

  /// Regions are named as in a Label.
  std::vector<Extent> region(Areas areas, std::string_view name) const;

  // Each of these gives what the first file with such a name has: the program's own, before any
  // library's.
  std::vector<Extent> section(Areas areas, std::string_view name) const;
  std::vector<Extent> symbol(Areas areas, std::string_view name) const;

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

}  // namespace twinvm
