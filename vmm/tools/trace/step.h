#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/address.h"

namespace twinvm::trace {

/// The registers as one row of cells. A cell is a byte, or one flag.
namespace cell {

using Number = std::uint16_t;

constexpr Number kGeneral = 0;
constexpr Number kInstructionPointer = 128;
constexpr Number kFlags = 136;
constexpr Number kMasks = 160;
constexpr Number kVectors = 256;
constexpr Number kVectorSize = 64;
constexpr Number kCount = kVectors + 32 * kVectorSize;

constexpr Number general(unsigned index) { return kGeneral + 8 * index; }
constexpr Number vector(unsigned index) { return kVectors + kVectorSize * index; }

}  // namespace cell

/// Cells that an instruction reads or, if not, replaces whole. Where that is in doubt, it reads.
struct RegisterUse {
  cell::Number first = 0;
  cell::Number count = 0;
  bool reads = true;
};

enum class ResultClass : std::uint8_t { integer, floating, vector, load, store };

/// What an instruction computes or moves.
struct Product {
  ResultClass kind = ResultClass::integer;
  std::optional<cell::Number> cell;  ///< Otherwise it is in the memory that is written.
  std::uint16_t bits = 0;
};

/// One instruction of a program.
struct Step {
  enum class Kind : std::uint8_t {
    plain,  ///< The host can run it as it is, once its operand in memory is found.
    address,
    nothing,
    push,
    pop,
    leave,
    // Each of these ends a block.
    call,
    ret,
    jump,
    branch,
    // Each of these is a block of its own, and has no translation.
    string,  ///< MOVS and STOS.
    system_call,
    invalid,  ///< It is no instruction, or not all of it can be fetched. So it faults.
    foreign,  ///< Only the replica's own processor can run it.
    lost,     ///< The same, and there is no telling where it leads.
  };

  /// What it does with all vector registers at once.
  enum class Vectors : std::uint8_t { nothing, saves, restores };

  VirtualAddress address;
  std::uint8_t size = 0;
  Kind kind = Kind::foreign;
  std::uint16_t operation = 0;  ///< The same for all instructions with one mnemonic.
  std::optional<Product> product;
  std::vector<RegisterUse> registers;  ///< Those that are read come first.
  Vectors vectors = Vectors::nothing;
  bool may_skip_store = false;  ///< A mask or a condition can keep it from writing its memory.

  VirtualAddress end() const { return address + size; }
  bool always_exits() const { return kind == Kind::system_call || kind == Kind::invalid; }
  bool is_translated() const { return kind < Kind::string; }
};

/// Instructions that run one after the other.
struct Block {
  static constexpr unsigned kMostSteps = 64;

  /// One of their accesses to memory.
  struct Operand {
    std::uint8_t step = 0;
    std::uint8_t size = 0;
    bool reads = false;
    bool writes = false;
  };

  std::size_t id = 0;  ///< Counts from 0, and is never used twice by one processor.
  PhysicalAddress place;
  Bytes bytes;
  std::vector<Step> steps;
  std::vector<Operand> operands;

  const std::uint8_t* code = nullptr;
  std::vector<const std::uint8_t*> code_ends;  ///< For each step.

  VirtualAddress address() const { return steps.front().address; }
};

}  // namespace twinvm::trace
