#pragma once

#include <functional>
#include <map>

#include "world/request.h"

namespace twinvm::replay {

/// Finds what a guest printed among its requests. However often a replay goes back, each piece is
/// printed once.
class Echo {
 public:
  /// `stream` is 1 or 2.
  using Printer = std::function<void(int stream, ByteView text)>;

  explicit Echo(Printer print) : print_(std::move(print)) {}

  void observe(std::uint64_t position, const Request& request, const Reply& reply);

 private:
  Printer print_;
  std::uint64_t seen_ = 0;
  std::map<Handle, int> streams_{{Handle::standard_output, 1}, {Handle::standard_error, 2}};
};

}  // namespace twinvm::replay
