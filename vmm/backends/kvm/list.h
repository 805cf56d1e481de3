#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace twinvm::kvm {

/// Storage for a KVM structure that is a 32-bit count followed by that many entries.
template <class Header, class Entry>
class List {
 public:
  explicit List(std::size_t count) : words_((sizeof(Header) + count * sizeof(Entry)) / 4) {
    words_[0] = count;
  }

  explicit List(std::span<const Entry> from) : List(from.size()) {
    std::ranges::copy(from, entries().begin());
  }

  Header* header() { return reinterpret_cast<Header*>(words_.data()); }
  std::span<Entry> entries() { return {reinterpret_cast<Entry*>(header() + 1), words_[0]}; }

 private:
  std::vector<std::uint32_t> words_;
};

}  // namespace twinvm::kvm
