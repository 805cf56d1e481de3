#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/replica/platform.h"
#include "platforms/pc/loader/landmarks.h"
#include "platforms/pc/loader/relocations.h"

namespace twinvm::pc {

/// Something to put into RAM: `bytes`, then zeros up to `size`.
struct Segment {
  PhysicalAddress address;
  Bytes bytes;
  std::uint64_t size = bytes.size();
  VirtualAddress linked{address.value};  ///< Where its code expects to be.

  void serialize(auto& archive) { archive(address, bytes, size, linked); }
};

/// Names and their addresses, in a form that is quick to load: a kernel has 100,000 of them.
class SymbolTable {
 public:
  void add(std::string_view name, VirtualAddress address);
  std::optional<VirtualAddress> find(std::string_view name) const;
  std::vector<Symbol> all() const;

  /// The functions whose names begin so. Each is taken to reach to the next symbol.
  std::vector<CodeRange> functions(std::string_view prefix) const;

  void serialize(auto& archive) { archive(names_, addresses_); }

 private:
  VirtualAddress address_at(std::size_t position) const;

  std::string names_ = "\n";  ///< Each between two newlines.
  std::vector<std::uint64_t> addresses_;
};

/// What a kernel expects at its first instruction.
enum class Protocol : std::uint8_t { linux64, elf64, multiboot };

/// A kernel file unpacked, with its unstable instructions rewritten to traps.
struct Kernel {
  Protocol protocol = Protocol::elf64;
  std::vector<Segment> segments;
  VirtualAddress entry;  ///< In the address space that the loader sets up.
  Bytes setup_header;    ///< That of a bzImage.
  SymbolTable symbols;
  std::vector<VirtualAddress> pauses;  ///< Where Linux spins on PAUSE, as linked.
  Landmarks landmarks;
  Relocations relocations;  ///< Empty if it cannot be moved.

  /// The end of the highest segment.
  PhysicalAddress end() const;

  void serialize(auto& archive) {
    archive(protocol, segments, entry, setup_header, symbols, pauses, landmarks, relocations);
  }
};

/// Takes a bzImage, a vmlinux, a 64-bit ELF executable or a Multiboot image. Throws an Error that
/// says what is wrong with anything else.
Kernel prepare_kernel(ByteView file);

/// The same by way of a cache: preparing Linux takes a second natively, and most of a minute in the
/// nested host. The cache is optional, and a damaged entry is made anew. Errors begin with `name`.
Kernel prepare_kernel(ByteView file, const std::string& name, const std::filesystem::path& cache);

Kernel load_kernel(const std::filesystem::path& path, const std::filesystem::path& cache);

}  // namespace twinvm::pc
