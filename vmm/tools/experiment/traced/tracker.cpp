// Following one thread: its calls, its allocations, and which of its steps are admitted.

#include "tools/experiment/traced/tracker.h"

#include <sys/mman.h>

#include <algorithm>

#include "engine/replica/virtual_memory.h"
#include "platforms/process/platform.h"

namespace twinvm::experiment {
namespace {

/// A function may use this much below the stack pointer.
constexpr std::uint64_t kRedZone = 128;

std::uint64_t first_bits(Tick count) {
  return count < trace::Block::kMostSteps ? (1ULL << count) - 1 : UINT64_MAX;
}

Allocation::Kind allocator_named(std::string_view name) {
  using enum Allocation::Kind;
  static const std::map<std::string_view, Allocation::Kind> kNames{
      {"malloc", malloc},
      {"valloc", malloc},
      {"calloc", calloc},
      {"realloc", realloc},
      {"memalign", aligned},
      {"aligned_alloc", aligned},
      {"posix_memalign", posix_aligned},
      {"mmap", mmap},
      {"free", free},
      {"munmap", free}};
  return kNames.contains(name) ? kNames.at(name) : none;
}

}  // namespace

Tracker::Tracker(const Sampler& sampler, Catalogue& names, Tick first, Tick end)
    : catalogue(names),
      sampler_(sampler),
      first_(first),
      end_(end),
      replica_(sampler.golden),
      tree_(dynamic_cast<process::ProcessPlatform&>(replica_.platform()).tree()) {}

void Tracker::run(Survey& survey, const std::function<void(Tracer&)>& drive) {
  survey_ = &survey;
  Worker worker;
  const auto pass = [&] {
    NoDisturbance sound;
    Runner runner{replica_, Role::leader, worker.alarm(), sound};
    PageSums sums{replica_.memory()};
    sums.watch();
    Tracer tracer{sampler_.golden, runner, sums, this};
    tracer_ = &tracer;
    Cursor cursor{sampler_.golden.recording.first()};
    cursor.move(sampler_.golden.snapshots.points, 0);
    tracer.start(sampler_.golden.snapshots.points.front(), cursor.image());
    drive(tracer);
  };
  worker.start(pass).get();
}

Moment Tracker::moment(const Strand& strand, Tick tick, VirtualAddress instruction) {
  const Layout& layout = *strand.resident->layout;
  return {tick,
          instruction,
          &catalogue.code_at(layout, instruction),
          &catalogue.own_code_at(layout, instruction, strand.frames),
          {strand.process, strand.resident->program}};
}

const Tracker::Note& Tracker::note_of(const trace::Block& block) {
  if (block.id >= notes_.size()) notes_.resize(block.id + 1);
  Note& note = notes_[block.id];
  if (std::exchange(note.known, true)) return note;
  const Layout& layout = *strand_->resident->layout;
  if (const Layout::Module* module = layout.module_at(block.address())) {
    const std::uint64_t linked = block.address().value - module->bias;
    const symbols::Names::Entry* entry = module->object->symbols().at(linked);
    const std::string_view name =
        entry != nullptr && entry->span.start == linked ? std::string_view{entry->name} : "";
    note.allocator = allocator_named(name);
    note.starts_main = name == "__libc_start_main";
  }
  const std::string& function = sampler_.model.function;
  for (std::size_t i = 0; i < block.steps.size() && !function.empty(); ++i) {
    if (!Catalogue::is_in(layout, block.steps[i].address, function))
      note.in_function &= ~(1ULL << i);
  }
  return note;
}

void Tracker::ran(const trace::Passage& passage) {
  Strand& strand = *strand_;
  const bool on_own_stack = strand.stack.contains(passage.stack);
  // Blocks are also cut where a pass happens to stop, which must change nothing.
  if (strand.has_jumped) strand.stack_pointer = passage.stack;
  if (strand.has_jumped && on_own_stack) {
    // So a return needs no care, and nor does a longjmp or an exception.
    while (!strand.frames.empty() && strand.frames.back().top <= passage.stack)
      strand.frames.pop_back();
    if (passage.stack - kRedZone < strand.used.start && strand.resident->begun) {
      strand.used.start = std::max(passage.stack - kRedZone, strand.stack.start);
      ++version_;
    }
  }

  const std::uint64_t all = first_bits(passage.steps);
  std::uint64_t admitted = strand.resident->begun ? all : 0;
  if (!sampler_.model.function.empty()) admitted &= note_of(passage.block).in_function;
  if (passage.start < first_) admitted &= ~first_bits(first_ - passage.start);
  if (passage.start + passage.steps > end_)
    admitted &= first_bits(end_ - std::min(end_, passage.start));
  const Sight sight{passage, strand, admitted, admitted == all, clock_};
  survey_->see(sight);

  const trace::Step& last = passage.block.steps[passage.steps - 1];
  clock_ += sight.admitted_before(passage.steps);
  before_main_ += strand.resident->begun ? 0 : passage.steps;
  now_ = passage.start + passage.steps;
  strand.tick = now_ - 1;
  strand.instruction = last.address;
  strand.following = last.end();
  strand.has_jumped = last.kind >= trace::Step::Kind::call;
  if (last.kind == trace::Step::Kind::call && on_own_stack && !passage.unfinished) {
    VirtualAddress pushed;
    passage.each_access(passage.steps - 1, passage.steps,
                        [&](unsigned /*step*/, const trace::Access& access) {
                          pushed = access.address + access.size;
                        });
    strand.frames.push_back({pushed, last.address});
  }
}

bool Tracker::enter(const trace::Block& block, const cpu::Registers& regs) {
  Strand& strand = *strand_;
  Resident& resident = *strand.resident;
  const Note& note = note_of(block);
  if (block.steps.front().kind == trace::Step::Kind::system_call) strand.call = regs.rax;
  if (note.starts_main) resident.main = VirtualAddress{regs.rdi};
  if (note.starts_main && !resident.begun) tracer_->processor().unlink(*resident.main);
  if (!resident.begun && resident.main == block.address()) begin(regs);

  const bool awaited = strand.allocation.kind != Allocation::Kind::none &&
                       strand.allocation.returns_to == block.address();
  if (awaited && regs.rsp > strand.allocation.arguments.rsp) end_allocation(regs);
  if (note.allocator != Allocation::Kind::none &&
      strand.allocation.kind == Allocation::Kind::none) {
    begin_allocation(note.allocator, regs);
  }
  return awaited || note.starts_main || note.allocator != Allocation::Kind::none;
}

void Tracker::begin(const cpu::Registers& regs) {
  strand_->resident->begun = true;
  strand_->resident->born = clock_;
  strand_->used = {VirtualAddress{regs.rsp}, VirtualAddress{regs.rsp + sizeof regs.rip}};
  ++version_;
}

VirtualAddress Tracker::word_at(VirtualAddress address) {
  const Bytes bytes =
      VirtualMemory{replica_.memory(), replica_.vcpu().special()}.read(address, sizeof address);
  return bytes.size() == sizeof address ? load<VirtualAddress>(bytes) : VirtualAddress{};
}

void Tracker::begin_allocation(Allocation::Kind kind, const cpu::Registers& regs) {
  Strand& strand = *strand_;
  Resident& resident = *strand.resident;
  if (kind == Allocation::Kind::free) {
    resident.heap.remove(VirtualAddress{regs.rdi});
    ++version_;
    return;
  }
  while (!strand.frames.empty() && strand.frames.back().top.value <= regs.rsp)
    strand.frames.pop_back();
  const Thing* thing = catalogue.allocation(*resident.layout, strand.frames);
  const bool data = (regs.rdx & PROT_WRITE) != 0 && (regs.rcx & MAP_ANONYMOUS) != 0;
  if (kind == Allocation::Kind::mmap && (!data || thing == nullptr || thing->kind != "heap"))
    return;
  strand.allocation = {kind, word_at(VirtualAddress{regs.rsp}), regs, thing};
  tracer_->processor().unlink(strand.allocation.returns_to);
}

void Tracker::end_allocation(const cpu::Registers& regs) {
  using enum Allocation::Kind;
  const auto [kind, returns_to, asked, thing] = std::exchange(strand_->allocation, {});
  Heap& heap = strand_->resident->heap;
  VirtualAddress start{kind == mmap && regs.rax == UINT64_MAX ? 0 : regs.rax};
  if (kind == posix_aligned)
    start = static_cast<int>(regs.rax) == 0 ? word_at(VirtualAddress{asked.rdi}) : VirtualAddress{};
  const std::uint64_t size = kind == malloc          ? asked.rdi
                             : kind == calloc        ? asked.rdi * asked.rsi
                             : kind == posix_aligned ? asked.rdx
                                                     : asked.rsi;
  if (kind == realloc && (start.value != 0 || size == 0)) heap.remove(VirtualAddress{asked.rdi});
  if (start.value != 0 && thing != nullptr)
    heap.add({Range::of(start, size), thing, nullptr, clock_});
  ++version_;
}

void Tracker::copied(std::int64_t space, const trace::Access& access) {
  survey_->served(access, resident_of(space));
}

void Tracker::looked_at(PhysicalAddress address, std::uint64_t size, bool may_write) {
  for (PhysicalAddress at = address; at < address + size; at = at.page_start() + kPageSize) {
    survey_->served(
        {{}, at, std::min(address + size - at, kPageSize - at.page_offset()), true, may_write},
        nullptr);
  }
}

}  // namespace twinvm::experiment
