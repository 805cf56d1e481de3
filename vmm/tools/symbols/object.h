#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/symbols/debug_info.h"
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

  const std::vector<Names::Entry>& sections() const { return sections_; }
  std::optional<Span> section(std::string_view name) const;
  std::string section_at(std::uint64_t address) const;
  Names& symbols();

  DebugInfo& debug_info();
  /// The function or variable there. Of inlined functions it is the innermost that is not from a
  /// system's header.
  SourcePlace place_at(std::uint64_t address);
  std::uint64_t entry_point() const;
  /// The room that its thread-local variables take in each thread.
  std::uint64_t thread_local_size() const { return thread_local_size_; }

 private:
  class File;

  const File& debug_file();

  std::unique_ptr<File> file_;
  std::unique_ptr<File> debug_file_;
  std::vector<Segment> segments_;
  std::vector<Names::Entry> sections_;
  std::uint64_t thread_local_size_ = 0;
  std::optional<Names> symbols_;
  std::unique_ptr<DebugInfo> debug_info_;
};

}  // namespace twinvm::symbols
