#pragma once

#include "base/child.h"

namespace twinvm::nested {

/// Reads an input without using it up. Bytes are taken out only once the command inside has read
/// them, so the rest is left for the next reader, as in a shell's `while read` loop.
class Loan {
 public:
  /// Whether the descriptor is a pipe, a socket or a regular file. Others cannot be looked into.
  static bool is_possible(const Fd& source);

  /// As read(2). There must be nothing outstanding.
  ssize_t lend(const Fd& source, ByteSpan buffer);

  /// Takes the first bytes of the loan out of the source. Throws an Error if they are gone.
  void settle(const Fd& source, std::size_t count);

  bool outstanding() const { return !lent_.empty(); }

 private:
  ssize_t peek(const Fd& source, ByteSpan buffer) const;

  Pipe copy_;
  Bytes lent_;
};

}  // namespace twinvm::nested
