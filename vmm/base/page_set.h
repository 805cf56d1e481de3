#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/address.h"

namespace twinvm {

/// A set of pages as a bitmap, laid out like KVM's dirty log. It grows as needed.
class PageSet {
 public:
  static constexpr std::size_t kWordBits = 64;

  void insert(PageNumber page) { words(page, 1)[0] |= bit(page); }
  void erase(PageNumber page) { words(page, 1)[0] &= ~bit(page); }
  void clear() { std::ranges::fill(words_, 0); }

  bool contains(PageNumber page) const {
    return page / kWordBits < words_.size() && (words_[page / kWordBits] & bit(page)) != 0;
  }

  std::size_t count() const {
    std::size_t count = 0;
    for (const std::uint64_t word : words_) count += std::popcount(word);
    return count;
  }

  PageSet& operator|=(const PageSet& other) {
    words_.resize(std::max(words_.size(), other.words_.size()));
    for (std::size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
    return *this;
  }

  /// Visits the pages in ascending order.
  void for_each(auto&& visit) const {
    for (std::size_t i = 0; i < words_.size(); ++i) {
      for (std::uint64_t word = words_[i]; word != 0; word &= word - 1) {
        visit(PageNumber{i * kWordBits + std::countr_zero(word)});
      }
    }
  }

  /// The first page from `from` on that is in the set. The greatest number if there is none.
  PageNumber next_present(PageNumber from) const { return next(from, 0).value_or(UINT64_MAX); }
  PageNumber next_absent(PageNumber from) const {
    return next(from, ~0ULL).value_or(std::max(from, words_.size() * kWordBits));
  }

  /// The words that hold `count` pages from `first` on.
  std::span<std::uint64_t> words(PageNumber first, std::size_t count) {
    const std::size_t end = round_up(first + count, kWordBits) / kWordBits;
    if (words_.size() < end) words_.resize(end);
    return std::span{words_}.first(end).subspan(first / kWordBits);
  }

 private:
  static constexpr std::uint64_t bit(PageNumber page) { return 1ULL << page % kWordBits; }

  std::optional<PageNumber> next(PageNumber from, std::uint64_t inverter) const {
    std::uint64_t wanted = ~(bit(from) - 1);
    for (std::size_t i = from / kWordBits; i < words_.size(); ++i, wanted = ~0ULL) {
      const std::uint64_t word = (words_[i] ^ inverter) & wanted;
      if (word != 0) return i * kWordBits + std::countr_zero(word);
    }
    return std::nullopt;
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace twinvm
