#include "simulation/program.h"

#include "backends/x86/emitter.h"
#include "simulation/opcodes.h"

namespace twinvm::simulation {
namespace {

using namespace opcode;
using enum x86::Gpr;
using x86::Gpr;

/// RAX is the sum of all that has happened, and RBP points to the program's pages.
class Writer {
 public:
  Writer(Dice& dice, std::uint64_t base) : dice_(dice), base_(base) { set(rbp, base); }

  const Bytes& code() const { return code_; }

  void call(Service service, std::uint64_t size = 0, std::uint64_t offset = 0) {
    set(rcx, size);
    set(rsi, base_ + offset);
    emit({kOut, static_cast<unsigned>(service)});
  }

  void read(std::size_t size) {
    call(Service::read, size, kBuffer);
    for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) mix_in(kBuffer + at);
  }

  void write() {
    const std::size_t words = dice_.between(1, 3);
    for (std::size_t i = 0; i < words; ++i) {
      access(kStore, rax, rbp, kBuffer + i * sizeof(std::uint64_t));
      mix_in(somewhere());
    }
    call(Service::write, words * sizeof(std::uint64_t), kBuffer);
  }

  /// Adds a word of the table, or of the data, to the sum and to the data.
  void loop(std::uint64_t turns) {
    constexpr std::int32_t kWordOfAPage = kPageSize - sizeof(std::uint64_t);
    repeat(turns, [&] {
      multiply();
      between(kLoad, rbx, rax);
      between(kAnd, rsp, rbx);  // The register in the opcode's place selects AND.
      constant(kWordOfAPage);
      between(kAdd, rbx, rbp);
      access(kAdd, rax, rbx, dice_.between(Program::kTable, Program::kData) * kPageSize);
      if (dice_.chance(0.7)) access(kAddTo, rax, rbx, somewhere() / kPageSize * kPageSize);
      between(kRotate, rax, rax);
      emit({17});
    });
  }

  /// Its turns differ in memory alone, so a probe has to learn to look there.
  void count_in_memory(std::uint64_t turns) {
    const std::uint64_t counter = somewhere();
    set(rcx, turns);
    access(kStore, rcx, rbp, counter);
    set(rdx, UINT64_MAX);
    const std::size_t top = code_.size();
    set(rcx, 0);
    access(kAddTo, rdx, rbp, counter);
    access(kLoad, rcx, rbp, counter);
    loop_back(top);
  }

  void copy(std::uint64_t words) {
    set(rsi, base_ + Program::kTable * kPageSize + dice_.below(64) * sizeof(std::uint64_t));
    set(rdi, base_ + (Program::kData + 1) * kPageSize);
    set(rcx, words);
    emit({kRep, kWide, kMovs});
  }

  void draw_at_random() {
    constexpr unsigned kRdrandIntoRdx = 0xf2;
    emit({kWide, kEscape, kRdrand, kRdrandIntoRdx});
    access(kStore, rdx, rbp, Program::kScratch * kPageSize);
    set(rdx, 0);
  }

 private:
  static constexpr std::uint64_t kBuffer = Program::kData * kPageSize;

  std::uint64_t somewhere() {
    return dice_.between(Program::kData * kPageSize, Program::kScratch * kPageSize - 1) & ~7ULL;
  }

  void mix_in(std::uint64_t offset) {
    access(kAdd, rax, rbp, offset);
    multiply();
  }

  void multiply() {
    between(kMultiply, rax, rax);
    constant(static_cast<std::int32_t>(dice_.bits() | 1));
  }

  void repeat(std::uint64_t turns, auto&& body) {
    set(rcx, turns);
    const std::size_t top = code_.size();
    body();
    access(kLea, rcx, rcx, -1);
    loop_back(top);
  }

  void loop_back(std::size_t top) {
    emit({kJrcxz, x86::kJumpSize, kJump});
    constant(static_cast<std::int32_t>(top - code_.size() - sizeof(std::int32_t)));
  }

  void set(Gpr to, std::uint64_t value) {
    emit({kWide, kLoadConstant | number(to)});
    constant(value);
  }

  void between(std::uint8_t opcode, Gpr named, Gpr other) {
    emit({kWide, opcode, 0xc0 | number(named) << 3 | number(other)});
  }

  void access(std::uint8_t opcode, Gpr named, Gpr base, std::uint64_t offset) {
    emit({kWide, opcode, 0x80 | number(named) << 3 | number(base)});
    constant(static_cast<std::int32_t>(offset));
  }

  static unsigned number(Gpr reg) { return static_cast<unsigned>(reg); }
  void emit(std::initializer_list<unsigned> bytes) {
    for (const unsigned byte : bytes) code_.push_back(byte);
  }
  void constant(auto value) {
    for (const std::uint8_t byte : bytes_of(value)) code_.push_back(byte);
  }

  Dice& dice_;
  std::uint64_t base_;
  Bytes code_;
};

Bytes random_words(Dice& dice, std::size_t count) {
  std::vector<std::uint64_t> words(count);
  for (std::uint64_t& word : words) word = dice.bits();
  return copy_all(words);
}

}  // namespace

Program::Program(Dice& dice, std::uint64_t base, bool unstable) : image(kSize) {
  Writer out{dice, base};
  const std::uint64_t parts = dice.between(8, 28);
  const std::uint64_t longest_loop = dice.one_of({20, 100, 400});
  const std::uint64_t unstable_part = unstable ? dice.below(parts) : parts;
  for (std::uint64_t part = 0; part < parts; ++part) {
    if (part == unstable_part) out.draw_at_random();
    switch (dice.below(11)) {
      case 0:
      case 1: {
        const Bytes more = random_words(dice, dice.between(1, 3));
        input.insert(input.end(), more.begin(), more.end());
        out.read(more.size());
        break;
      }
      case 2:
      case 3: out.write(); break;
      case 4: out.call(Service::effect); break;
      case 5: out.call(Service::sleep, dice.below(20'000)); break;
      case 6: out.count_in_memory(dice.between(1, longest_loop)); break;
      case 7: out.copy(dice.between(1, 3 * longest_loop)); break;
      default: out.loop(dice.between(1, longest_loop));
    }
  }
  out.write();
  out.call(Service::end);
  copy_bytes(out.code(), ByteSpan{image}.first(kPageSize));
  copy_bytes(random_words(dice, kPageSize / 8), ByteSpan{image}.subspan(kTable * kPageSize));
}

}  // namespace twinvm::simulation
