#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tools/experiment/traced/catalogue.h"

namespace twinvm::experiment {

/// The blocks that a program has allocated and not freed.
class Heap {
 public:
  void add(const Holder& block);
  void remove(VirtualAddress start);
  const Holder* find(VirtualAddress address) const;

  std::uint64_t bytes() const { return bytes_; }
  /// Each byte is as likely as another. It takes constant time.
  VirtualAddress pick(inject::Random& random) const;

 private:
  struct Block : Holder {
    std::size_t place_in_bin = 0;
  };
  /// Blocks whose sizes are within a factor of two.
  struct Bin {
    std::vector<Range> ranges;
    std::uint64_t bytes = 0;
  };

  std::map<VirtualAddress, Block> blocks_;
  std::array<Bin, 65> bins_;
  std::uint64_t bytes_ = 0;
};

struct Resident;

/// A call of an allocator.
struct Allocation {
  enum class Kind : std::uint8_t {
    none,
    malloc,
    calloc,
    realloc,
    aligned,
    posix_aligned,
    mmap,
    free
  };

  Kind kind = Kind::none;
  VirtualAddress returns_to;
  cpu::Registers arguments{};
  const Thing* thing = nullptr;
};

/// A thread, as far as the trace has come.
struct Strand {
  std::size_t serial = 0;  ///< Counts from 0.
  int process = 0;
  std::shared_ptr<Resident> resident;

  VirtualAddress instruction;  ///< The last that it has begun.
  VirtualAddress following;    ///< Where it goes on, unless it tries that again or gets a signal.
  Tick tick = 0;               ///< Of that.
  bool has_jumped = true;
  VirtualAddress stack_pointer;       ///< After the last jump.
  std::optional<std::uint64_t> call;  ///< The system call that it is in.

  Range stack;   ///< All that it could use.
  Range used;    ///< From the deepest that it has been, up to and with the frame of main.
  Range locals;  ///< Its copies of the program's thread-local variables.
  std::vector<Frame> frames;
  Allocation allocation;

  std::array<Range, 2> own_memory() const { return {used, locals}; }
};

/// The memory that one target has in one address space.
struct Ground {
  std::vector<Range> ranges;  ///< In order.
  std::uint64_t bytes = 0;    ///< Of those.
  bool grows = false;         ///< It has the heap and each thread's own memory too.
};

/// An address space, as far as the trace has come.
struct Resident {
  /// The bytes of a target's that are there now.
  std::uint64_t bytes_of(const Ground& ground) const;
  VirtualAddress pick(const Ground& ground, inject::Random& random) const;
  /// The part of a range, from its start on, that is all within a target or all outside it.
  std::pair<Range, bool> first_part(const Ground& ground, Range range) const;

  std::int64_t space = 0;
  PhysicalAddress root;
  std::string program;
  std::vector<Area> areas;
  const Layout* layout = nullptr;
  bool stale = true;  ///< Its areas may have changed.

  VirtualAddress entry;
  std::optional<VirtualAddress> main;
  bool begun = false;  ///< Faults may strike while it runs, and in its memory.
  Tick born = 0;       ///< A fork inherits it, as it does the flips in its parent's memory.

  std::vector<Ground> grounds;  ///< By target.
  Heap heap;
  std::vector<Strand*> strands;
};

}  // namespace twinvm::experiment
