// The way into translated code, and out of it when the host's processor refuses an instruction.

#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace twinvm::trace {

/// Takes SIGFPE, SIGILL and SIGSEGV. Outside GuardedCode they go on to whoever had them.
void catch_host_faults();

/// While this lives, a fault of this thread in `code` goes on at `way_out`, and its place is noted.
class GuardedCode {
 public:
  GuardedCode(ByteView its_code, const std::uint8_t* its_way_out, const std::uint8_t*& its_place);
  GuardedCode(const GuardedCode&) = delete;
  GuardedCode& operator=(const GuardedCode&) = delete;
  ~GuardedCode();

  ByteView code;
  const std::uint8_t* way_out;
  const std::uint8_t*& place;
};

/// Calls code that may change every register but RSP. Its vector registers are those in `area`.
void call_with_vectors(const std::uint8_t* code, ByteSpan area, std::uint64_t components);

}  // namespace twinvm::trace
