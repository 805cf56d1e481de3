#pragma once

#include <string>
#include <vector>

#include "backends/cpu/cpu_state.h"
#include "backends/cpu/cpuid.h"

namespace twinvm::gdb {

/// What a debugger sees of one thread or processor.
struct Registers {
  cpu::Registers general{};
  cpu::SpecialRegisters special{};
  cpu::VectorState vector;
};

/// The registers as gdb names, numbers and encodes them.
class RegisterFile {
 public:
  /// A booted guest shows its control registers too.
  RegisterFile(bool booted, const cpu::Cpuid& processor);

  /// The target description, which is XML.
  std::string description() const;

  std::size_t count() const { return entries_.size(); }
  std::size_t size_of(std::size_t number) const { return entries_.at(number).bits / 8; }
  Bytes read(const Registers& registers, std::size_t number) const;

  /// False for a value of the wrong size, and for a change to a selector or control register.
  [[nodiscard]] bool write(Registers& registers, std::size_t number, ByteView value) const;

 private:
  enum class Kind { plain, read_only, x87_tags, absent };

  struct Entry {
    std::string_view feature;
    std::string name;
    std::size_t bits = 0;
    std::string_view type;
    std::size_t offset = 0;  ///< In Registers.
    std::size_t size = 0;    ///< There. It is extended with zeros.
    Kind kind = Kind::plain;
  };

  void add_avx512();

  bool booted_;
  std::vector<Entry> entries_;
};

}  // namespace twinvm::gdb
