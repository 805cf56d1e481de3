#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/rendezvous/target.h"
#include "engine/replica/replica.h"
#include "platforms/process/memory/range.h"
#include "tools/trace/defect.h"
#include "tools/trace/observer.h"

namespace twinvm::process {
class Processors;
}

namespace twinvm::trace {

struct Context;
struct Decoded;
class Translator;

/// How far a SoftProcessor is to go, short of an exit.
struct Course {
  Tick limit = UINT64_MAX;
  Instant until = kNever;
  /// It stops wherever the state may be this one's, and at the start only if `may_be_there`.
  const Target* target = nullptr;
  bool may_be_there = true;
  /// It stops before any instruction that writes there, and at the first only if `watches_first`.
  std::span<const process::Range> watched;
  bool watches_first = true;
};

enum class Arrival { limit, time, target, watch };

/// Runs a program in the place of its replica's processor, several times slower. In return it
/// counts instructions, tells of each what it touched, and can have a lasting fault.
///
/// It computes on the host's processor, so its results are the same. Whatever would exit, and the
/// few instructions that it has no translation for, it leaves to the replica's own.
class SoftProcessor {
 public:
  SoftProcessor(const cpu::System& system, Observer* observer = nullptr);
  SoftProcessor(const SoftProcessor&) = delete;
  SoftProcessor& operator=(const SoftProcessor&) = delete;
  ~SoftProcessor();

  /// Between two calls, all state is the replica's. An instruction that exits counts as a tick,
  /// even if it must be tried again.
  std::variant<cpu::Exit, Arrival> run(Replica& replica, const Course& course);

  void set_defect(const Defect& defect);
  /// For the Observer: `enter` is to be called for the block at this address again.
  void unlink(VirtualAddress address);

  Tick now = 0;
  process::Range about_to_write;  ///< At the last Arrival::watch.

 private:
  using Stop = std::optional<std::variant<cpu::Exit, Arrival>>;

  // ---- soft_processor.cpp
  Stop advance();
  Stop run_block(const Block& block);
  const Block* report(std::span<const Access> split);
  Stop serve_miss(const Block& block);
  Stop run_granted(const Block::Operand& operand, VirtualAddress address);
  bool is_at_target();
  void load_state();
  void store_state();
  cpu::Registers& settled_regs();

  // ---- lookup.cpp
  enum class Right { read, write, execute };
  std::optional<PhysicalAddress> find_place(VirtualAddress address, Right right);
  std::uint8_t* host(PhysicalAddress place) const;
  bool is_watched(process::Range range) const;
  bool stops_before_writing(process::Range range);
  void keep_page(VirtualAddress address, PhysicalAddress place, bool writable);
  Bytes fetch(VirtualAddress address, std::size_t size);
  const Block* find_block(VirtualAddress address, unsigned most);
  void link(const Block& block);
  void forget_lookups();

  // ---- untranslated.cpp
  Stop run_string(const Block& block);
  Stop hand_over(const Block& block);
  std::optional<cpu::Exit> run_for_real(const Step& step);
  std::vector<process::Range> reach_of(const Decoded& decoded) const;
  bool add_accesses(process::Range range, bool reads, bool writes, std::vector<Access>& accesses);
  void hold_stuck_bit();

  const cpu::XsaveLayout& layout_;
  Observer* observer_;
  std::unique_ptr<Translator> translator_;
  Context& context_;
  Defect defect_;
  /// By address, with their most steps.
  std::unordered_multimap<std::uint64_t, std::pair<unsigned, const Block*>> blocks_;

  // Of one run.
  Replica* replica_ = nullptr;
  process::Processors* cpus_ = nullptr;
  Course course_;
  Tick began_ = 0;

  std::vector<std::size_t> kept_pages_;
  std::vector<std::size_t> kept_links_;
  std::unordered_set<PageNumber> code_pages_;
  std::unordered_set<PageNumber> written_pages_;
};

}  // namespace twinvm::trace
