#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace twinvm::symbols {

/// Addresses as they were linked.
struct Span {
  std::uint64_t start = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return start + size; }
  bool holds(std::uint64_t address) const { return address - start < size; }
};

/// Named spans, such as symbols or sections. They may overlap.
class Names {
 public:
  struct Entry {
    std::string name;  ///< As the linker has it.
    Span span;
    bool marker = false;  ///< It can be asked for by name, but does not describe what follows it.
  };

  Names() = default;
  explicit Names(std::vector<Entry> entries);

  /// The innermost entry that holds an address, and of aliases the plainest. Null if there is none.
  const Entry* at(std::uint64_t address) const;

  /// The span around an address, in which `at` gives the same for entries that do not nest.
  Span alike_around(std::uint64_t address) const;

  /// All that a user means by a name: overloads in C++, and the parts and copies that a compiler
  /// makes, such as NAME.cold. They are in order and do not overlap.
  const std::vector<Span>& find(std::string_view name);

 private:
  std::vector<Entry> entries_;
  std::vector<std::uint64_t> reach_;  ///< The highest end among the entries up to each.
  std::map<std::string, std::vector<Span>, std::less<>> found_;
};

/// Gives entries without a size one that reaches to the next entry, or to `limit`.
void reach_to_next(std::vector<Names::Entry>& entries, std::uint64_t limit);

/// A C++ name as its source has it. Any other stays as it is.
std::string demangle(const std::string& name);

}  // namespace twinvm::symbols
