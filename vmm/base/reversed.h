#pragma once

namespace twinvm {

/// For a loop from back to front. std::views::reverse is beyond clang-tidy 14.
template <class Container>
class Reversed {
 public:
  explicit Reversed(const Container& container) : container_(container) {}

  auto begin() const { return container_.rbegin(); }
  auto end() const { return container_.rend(); }

 private:
  const Container& container_;
};

}  // namespace twinvm
