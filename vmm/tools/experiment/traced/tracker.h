#pragma once

#include <map>
#include <memory>
#include <vector>

#include "platforms/process/tree.h"
#include "tools/experiment/sampler.h"
#include "tools/experiment/traced/survey.h"
#include "tools/experiment/tracer.h"

namespace twinvm::experiment {

/// An instruction of the golden run, and whose it is.
struct Moment {
  Tick tick = 0;
  VirtualAddress instruction;
  const Code* code = nullptr;
  const Code* own_code = nullptr;  ///< The user's code that it was run for.
  Occupant occupant;
};

/// Goes through a program's golden run once. It keeps track of its processes, threads, calls and
/// allocations, and so knows when a fault may strike, where, and what that place is called.
class Tracker final : private Listener {
 public:
  /// Only the instructions from `first` up to `end` are admitted.
  Tracker(const Sampler& sampler, Catalogue& names, Tick first, Tick end);

  /// `drive` takes the Tracer as far as the survey needs it.
  void run(Survey& survey, const std::function<void(Tracer&)>& drive);

  Tick now() const { return now_; }
  Tick clock() const { return clock_; }
  Tick before_main() const { return before_main_; }
  /// The thread that runs, or ran last.
  Strand* strand() const { return strand_; }
  Moment moment(const Strand& strand, Tick tick, VirtualAddress instruction);
  Moment last_moment(const Strand& strand) {
    return moment(strand, strand.tick, strand.instruction);
  }

  // ---- places.cpp

  /// How many bits a fault in a target could hit at an admitted step.
  std::uint64_t bits_at(std::size_t stratum, const trace::Step& step);
  /// The same for all of some steps.
  std::uint64_t volume(std::size_t stratum, const Sight& sight) {
    if (measured_ != version_) measure_widths();
    return widths_[stratum] != 0 ? widths_[stratum] * sight.admitted_before(sight.passage.steps)
                                 : result_bits(stratum, sight);
  }
  /// A byte of a target in memory. Each is as likely as another.
  std::pair<std::shared_ptr<Resident>, VirtualAddress> pick(std::size_t stratum,
                                                            inject::Random& random);
  /// `instruction` is the running thread's.
  Holder holder_of(const Resident& resident, VirtualAddress address, VirtualAddress instruction);
  /// Nothing if it has no memory behind it, or the address space is gone.
  std::optional<PhysicalAddress> translate(const Resident& resident, VirtualAddress address);
  /// A quick look, which is false for most of what cannot be translated.
  bool is_bound(const Resident& resident, VirtualAddress address) const;
  /// Null if it is gone.
  Resident* resident_of(std::int64_t space) const;
  /// Changes whenever memory that is not in a frame may have changed hands.
  std::uint64_t version() const { return version_; }

  Catalogue& catalogue;

 private:
  /// What is special about a block.
  struct Note {
    bool known = false;
    bool starts_main = false;  ///< It is given the address of main.
    Allocation::Kind allocator = Allocation::Kind::none;
    std::uint64_t in_function = UINT64_MAX;
  };

  // ---- tracker.cpp
  void ran(const trace::Passage& passage) override;
  bool enter(const trace::Block& block, const cpu::Registers& regs) override;
  void copied(std::int64_t space, const trace::Access& access) override;
  void looked_at(PhysicalAddress address, std::uint64_t size, bool may_write) override;
  void discarded(PhysicalAddress address, std::uint64_t size) override {
    survey_->discarded(address, size);
  }
  void exiting() override;
  void checkpoint() override { survey_->checkpoint(); }
  const Note& note_of(const trace::Block& block);
  void begin(const cpu::Registers& regs);
  void begin_allocation(Allocation::Kind kind, const cpu::Registers& regs);
  void end_allocation(const cpu::Registers& regs);
  VirtualAddress word_at(VirtualAddress address);

  // ---- processes.cpp
  void resume(const cpu::Registers& regs) override;
  void pause(const cpu::Registers& regs) override { strand_->following = VirtualAddress{regs.rip}; }
  void take_stock();
  std::shared_ptr<Resident> make_resident(process::Process& process);
  Strand& add_strand(int thread, int process, Strand strand);
  void refresh(Resident& resident);
  void find_thread_locals();
  Ground ground_of(const Resident& resident, const Stratum& stratum) const;

  // ---- places.cpp
  void measure_widths();
  std::uint64_t result_bits(std::size_t stratum, const Sight& sight);

  const Sampler& sampler_;
  const Tick first_;
  const Tick end_;
  FullReplica replica_;
  process::ProcessTree& tree_;
  Survey* survey_ = nullptr;
  Tracer* tracer_ = nullptr;

  Tick now_ = 0;
  Tick clock_ = 0;
  Tick before_main_ = 0;
  std::vector<Note> notes_;  ///< By block.

  std::map<int, std::shared_ptr<Resident>> processes_;
  std::vector<std::shared_ptr<Resident>> residents_;  ///< Each once.
  std::map<int, Strand> strands_;
  Strand* strand_ = nullptr;
  std::optional<Strand> forking_;
  std::pair<std::size_t, std::size_t> head_count_;
  std::size_t next_strand_ = 0;

  std::uint64_t version_ = 1;
  std::uint64_t measured_ = 0;  ///< The version that the widths are of.
  std::vector<std::uint64_t> widths_;
};

}  // namespace twinvm::experiment
