#pragma once

// A wrong rewrite would hit both replicas alike, so bytes that look like an unstable instruction
// are left alone unless control is shown to reach them as one.

#include <functional>
#include <vector>

#include "backends/x86/decoder.h"
#include "base/address.h"
#include "platforms/process/rewriting/scope.h"

namespace twinvm::process {

struct Code {
  VirtualAddress start;
  ByteView bytes;
};

struct Rewrite {
  std::uint64_t position = 0;  ///< An address or a file offset, as the source of the code has it.
  Bytes original;
  Bytes trap;
};

/// What can be assumed of a function that a compiler or an assembler made.
struct Assumptions {
  /// Generated code often keeps data right after a call that never returns.
  bool calls_return = false;
  /// Reads constant data, so that jump tables can be followed.
  std::function<Bytes(VirtualAddress, std::size_t size)> read_constants;
};

struct Proof {
  std::vector<Rewrite> rewrites;
  /// Opcode bytes that control was not shown to reach, as an instruction or as a part of one.
  std::vector<VirtualAddress> undecided;
};

/// Follows control flow from `entry` for as long as it stays inside `code`.
Proof prove(Code code, VirtualAddress entry, const Assumptions& assumptions,
            const Scope& scope = {});

/// The offsets of bytes that could be the opcode of an instruction that a program must not run.
std::vector<std::size_t> find_suspect_opcodes(ByteView code, const Scope& scope);

/// What replaces the instruction at the start of `code`, if it is such a one.
std::optional<Bytes> trap_for(ByteView code, const Scope& scope);

}  // namespace twinvm::process
