#include "tools/symbols/names.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <tuple>

namespace twinvm::symbols {
namespace {

std::uint64_t start_of(const Names::Entry& entry) { return entry.span.start; }

/// Of those at one address, the best comes last: the smallest, and `write` after `__libc_write`.
bool comes_before(const Names::Entry& a, const Names::Entry& b) {
  if (a.span.start != b.span.start) return a.span.start < b.span.start;
  const auto clumsiness = [](const Names::Entry& entry) {
    return std::tuple{entry.span.size, entry.name.find_first_not_of('_'), entry.name.size(),
                      std::string_view{entry.name}};
  };
  return clumsiness(a) > clumsiness(b);
}

bool answers_to(const std::string& linked, std::string_view wanted) {
  if (linked == wanted) return true;
  const std::string plain = demangle(linked);
  if (!plain.starts_with(wanted)) return false;
  return plain.size() == wanted.size() ||
         std::string_view{".([ "}.find(plain[wanted.size()]) != std::string_view::npos;
}

}  // namespace

Names::Names(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::ranges::sort(entries_, comes_before);
  for (std::uint64_t reach = 0; const Entry& entry : entries_) {
    if (!entry.marker) reach = std::max(reach, entry.span.end());
    reach_.push_back(reach);
  }
}

const Names::Entry* Names::at(std::uint64_t address) const {
  std::size_t index = std::ranges::upper_bound(entries_, address, {}, start_of) - entries_.begin();
  while (index > 0 && reach_[--index] > address) {
    if (!entries_[index].marker && entries_[index].span.holds(address)) return &entries_[index];
  }
  return nullptr;
}

Span Names::alike_around(std::uint64_t address) const {
  if (const Entry* entry = at(address)) return entry->span;
  const auto next = std::ranges::upper_bound(entries_, address, {}, start_of);
  const std::uint64_t start = next == entries_.begin() ? 0 : reach_[next - entries_.begin() - 1];
  return {start, (next == entries_.end() ? UINT64_MAX : next->span.start) - start};
}

const std::vector<Span>& Names::find(std::string_view name) {
  const auto [known, is_new] = found_.try_emplace(std::string{name});
  std::vector<Span>& spans = known->second;
  if (!is_new || name.empty()) return spans;
  for (const Entry& entry : entries_) {
    if (entry.span.size == 0 || !answers_to(entry.name, name)) continue;
    if (spans.empty() || spans.back().end() <= entry.span.start) {
      spans.push_back(entry.span);
    } else {
      spans.back().size = std::max(spans.back().end(), entry.span.end()) - spans.back().start;
    }
  }
  return spans;
}

void reach_to_next(std::vector<Names::Entry>& entries, std::uint64_t limit) {
  std::ranges::sort(entries, {}, start_of);
  for (Names::Entry& entry : entries) {
    if (entry.span.size != 0 || entry.span.start >= limit) continue;
    const auto next = std::ranges::upper_bound(entries, entry.span.start, {}, start_of);
    const std::uint64_t end = next == entries.end() ? limit : std::min(next->span.start, limit);
    entry.span.size = end - entry.span.start;
  }
}

std::string demangle(const std::string& name) {
  // Otherwise a variable called `i` would be taken for the type int.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain{
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free};
  return plain ? plain.get() : name;
}

}  // namespace twinvm::symbols
