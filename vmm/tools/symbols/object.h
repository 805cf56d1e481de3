#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/symbols/names.h"

namespace twinvm::symbols {

/// What an ELF file on the host says about itself, in the addresses that it was linked for. Tables
/// are read when they are first needed. If the file was stripped, they come from the debug file
/// that is installed for its build ID.
class Object {
 public:
  struct Segment {
    Span span;
    std::uint64_t offset = 0;
    std::uint64_t file_size = 0;
  };

  /// A file that is missing or not ELF has no segments and no names.
  explicit Object(const std::string& path);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object();

  /// Those that are loaded, in order.
  const std::vector<Segment>& segments() const { return segments_; }

  std::optional<Span> section(std::string_view name) const;
  std::string section_at(std::uint64_t address) const;
  Names& symbols();

  /// FILE:LINE, or empty.
  std::string source_at(std::uint64_t address);

 private:
  class File;
  class Lines;

  const File& debug_file();

  std::unique_ptr<File> file_;
  std::unique_ptr<File> debug_file_;
  std::vector<Segment> segments_;
  std::vector<Names::Entry> sections_;
  std::optional<Names> symbols_;
  std::unique_ptr<Lines> lines_;
};

}  // namespace twinvm::symbols
