#pragma once

#include <deque>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "tools/trace/assembler.h"
#include "tools/trace/context.h"
#include "tools/trace/decoded.h"
#include "tools/trace/defect.h"

namespace twinvm::trace {

/// Turns a guest's instructions into code for this process, which also writes the trace.
///
/// The guest's general registers and flags stay in the Context. Each instruction fetches those
/// that it needs and puts back what it changed, so the code can be left before any instruction.
/// Memory is reached only through the Context's Pages, so a guest can touch nothing but its RAM.
class Translator {
 public:
  /// `components` are the processor's, as in XCR0.
  explicit Translator(std::uint64_t components);

  Context& context() const { return context_; }

  /// Translates what `code` starts with, but no more than `most` instructions and none that begins
  /// at or after `end`.
  const Block& translate(ByteView code, VirtualAddress address, PhysicalAddress place,
                         VirtualAddress end, unsigned most);
  bool is_full() const;
  /// Forgets every block. New ones have this defect.
  void clear(const Defect& defect);

  /// Runs translated code until it leaves. One that faults on the host leaves at that instruction.
  void run(const std::uint8_t* code);
  /// Code that leaves if the registers are the Context's goal.
  const std::uint8_t* goal_check() const { return goal_check_; }

 private:
  using At = Assembler::At;
  using Op = Assembler::Op;
  using If = Assembler::If;

  // ---- translator.cpp
  void write_routines();
  void write_block(Block& block, std::span<const Decoded> instructions);
  At field(unsigned general) const;
  At field(Gpr reg) const { return field(static_cast<unsigned>(reg)); }
  void write_address(const Decoded& decoded, const ZydisDecodedOperand& memory);
  void write_access(Block::Operand operand);
  void write_jump(VirtualAddress to);
  void write_computed_jump();
  void load_flags();

  // ---- instructions.cpp
  void write_step(const Decoded& decoded, const Step& step);
  void write_plain(const Decoded& decoded, const Step& step);
  void write_value(const Decoded& decoded);
  void write_push(const Step& step);
  void write_pop(At from);
  void write_branch(const Decoded& decoded);

  // ---- defects.cpp
  /// `stored` points to what the step has written to memory, if anything.
  void write_defect(const Step& step, std::optional<Gpr> stored);
  void write_change(cell::Number cell, std::uint8_t kept, std::uint8_t flipped);

  const std::uint64_t components_;
  Mapping memory_;
  Context& context_;
  Assembler out_;
  const std::uint8_t* leave_ = nullptr;  ///< To go on at RAX.
  const std::uint8_t* miss_ = nullptr;
  const std::uint8_t* return_ = nullptr;
  const std::uint8_t* goal_check_ = nullptr;
  std::uint8_t* first_block_ = nullptr;

  Defect defect_;
  std::deque<Block> blocks_;
  std::size_t next_id_ = 0;
  // Of the block that is being written.
  Block* block_ = nullptr;
  std::size_t touches_left_ = 0;
  bool host_has_flags_ = false;
};

}  // namespace twinvm::trace
