#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace twinvm::world {

/// While it lives, this thread alone has the credentials of a Request. TwinVM must be root's.
class ActingAs {
 public:
  /// With none, it has TwinVM's own, even inside another.
  explicit ActingAs(std::span<const std::uint32_t> credentials = {});
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

 private:
  std::span<const std::uint32_t> before_;
};

}  // namespace twinvm::world
