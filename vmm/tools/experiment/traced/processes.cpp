// Following the processes of a tree, and what each has mapped.

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include <set>
#include "tools/experiment/timed_sampler.h"
#include "tools/experiment/traced/tracker.h"

namespace twinvm::experiment {
namespace {

bool is_call(const Strand& strand, std::initializer_list<std::uint64_t> numbers) {
  return strand.call && std::ranges::count(numbers, *strand.call) != 0;
}

/// Not the linker's tables, and not code.
bool holds_data(std::string_view section) {
  return section.starts_with(".data") || section.starts_with(".rodata") ||
         section.ends_with("bss") || section == ".noptrdata";
}

}  // namespace

void Tracker::exiting() {
  if (strand_ == nullptr) return;
  Strand& strand = *strand_;
  survey_->exiting(strand);
  if (is_call(strand, {SYS_fork, SYS_vfork, SYS_clone, SYS_clone3})) {
    survey_->upset(strand);
    forking_ = strand;
  }
  if (!strand.call || is_call(strand, {SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_brk,
                                       SYS_shmat, SYS_shmdt})) {
    strand.resident->stale = true;
  }
  if (is_call(strand, {SYS_execve, SYS_execveat})) head_count_ = {};
  if (is_call(strand, {SYS_exit})) {
    std::erase(strand.resident->strands, &strand);
    ++version_;
  }
}

void Tracker::resume(const cpu::Registers& regs) {
  const process::Thread& thread = *tree_.scheduler.on(replica_.turn().value());
  process::Process& process = *thread.process;
  const VirtualAddress rip{regs.rip}, rsp{regs.rsp};

  const auto known = strands_.find(thread.id);
  // A trap is shorter than the instruction that it stands for.
  const bool diverted =
      known != strands_.end() && rip != known->second.following &&
      rip - known->second.instruction > (known->second.call ? 0 : x86::kLongestInstruction);
  if (diverted) survey_->upset(known->second);
  if (diverted && is_call(known->second, {SYS_execve, SYS_execveat})) {
    processes_[process.id()] = make_resident(process);
    head_count_ = {};
  }
  if (head_count_ != std::pair{tree_.processes.size(), tree_.living} ||
      !processes_.contains(process.id()))
    take_stock();

  const bool is_new = !strands_.contains(thread.id);
  if (is_new) {
    // Only the first thread's stack can grow.
    const process::Region* region = process.memory().regions().find(rsp - 1);
    Range stack = region != nullptr ? region->range : Range{};
    if (region != nullptr && region->growth != 0) stack.start = stack.end - region->growth;
    add_strand(thread.id, process.id(),
               {.stack = stack, .used = {rsp, rsp}, .frames = {{rsp + 1, rip}}});
  } else if (Strand& strand = strands_.at(thread.id);
             diverted && strand.stack.contains(rsp) && !is_call(strand, {SYS_rt_sigreturn})) {
    strand.frames.push_back({rsp + sizeof regs.rip, strand.instruction});
  }
  if (strand_ != &strands_.at(thread.id)) ++version_;
  strand_ = &strands_.at(thread.id);
  strand_->following = rip;
  if (strand_->resident->stale) refresh(*strand_->resident);
  if (is_new || is_call(*strand_, {SYS_arch_prctl})) find_thread_locals();
  strand_->call.reset();
  survey_->resumed(*strand_);
}

std::shared_ptr<Resident> Tracker::make_resident(process::Process& process) {
  auto resident = std::make_shared<Resident>();
  resident->space = process.space;
  resident->root = process.memory().tables().root();
  resident->program = process.image.name;
  resident->begun = sampler_.model.scope == "process";
  resident->born = clock_;
  resident->grounds.resize(sampler_.strata.size());
  return resident;
}

Strand& Tracker::add_strand(int thread, int process, Strand strand) {
  strand.serial = next_strand_++;
  strand.process = process;
  strand.resident = processes_.at(process);
  Strand& added = strands_[thread] = std::move(strand);
  added.resident->strands.push_back(&added);
  ++version_;
  return added;
}

/// Finds the processes that have been born, have ended, or have a new program.
void Tracker::take_stock() {
  head_count_ = {tree_.processes.size(), tree_.living};
  std::erase_if(processes_, [&](const auto& entry) {
    return tree_.find(entry.first) == nullptr || tree_.find(entry.first)->ended();
  });
  for (const auto& [id, process] : tree_.processes) {
    if (process->ended()) continue;
    std::shared_ptr<Resident>& resident = processes_[id];
    if (resident || !forking_) {
      if (!resident || resident->space != process->space) resident = make_resident(*process);
    } else if (forking_->resident->space == process->space) {
      resident = forking_->resident;
    } else {
      resident = std::make_shared<Resident>(*forking_->resident);
      resident->space = process->space;
      resident->root = process->memory().tables().root();
      resident->strands.clear();
      add_strand(process->threads.first().id, id, *forking_);
    }
  }
  std::erase_if(strands_, [&](const auto& entry) {
    const Strand& strand = entry.second;
    if (processes_.contains(strand.process) && processes_.at(strand.process) == strand.resident)
      return false;
    std::erase(strand.resident->strands, &strand);
    if (strand_ == &strand) strand_ = nullptr;
    return true;
  });
  residents_.clear();
  for (std::set<const Resident*> seen; const auto& [id, resident] : processes_) {
    if (seen.insert(resident.get()).second) residents_.push_back(resident);
  }
  ++version_;
}

/// Of the process that runs.
void Tracker::refresh(Resident& resident) {
  resident.stale = false;
  resident.areas = sampler_.golden.guest->areas(replica_.platform(), replica_.turn().value());
  const Layout& layout = *(resident.layout = &catalogue.layout_of(resident.areas));
  // Without the C library's start, the program begins at its entry point.
  if (!resident.begun && !layout.modules.empty() &&
      (!resident.main || resident.main == resident.entry)) {
    resident.entry =
        VirtualAddress{layout.modules[0].object->entry_point() + layout.modules[0].bias};
    resident.main =
        layout.has_symbol("__libc_start_main") ? std::nullopt : std::optional{resident.entry};
  }
  for (std::size_t i = 0; i < sampler_.strata.size(); ++i)
    resident.grounds[i] = ground_of(resident, sampler_.strata[i]);
  ++version_;
}

/// Those of the program itself end at the address in FS.
void Tracker::find_thread_locals() {
  const Layout& layout = *strand_->resident->layout;
  const VirtualAddress end{replica_.vcpu().special().fs.base};
  if (layout.modules.empty() || layout.allocates_itself() || end.value == 0) return;
  strand_->locals = {end - layout.modules[0].object->thread_local_size(), end};
  ++version_;
}

Ground Tracker::ground_of(const Resident& resident, const Stratum& stratum) const {
  Ground ground;
  for (const SymbolMap::Extent& extent :
       extents_of(stratum, sampler_.golden.symbols, resident.areas)) {
    ground.ranges.push_back(Range::of(extent.start, extent.size));
  }
  if (stratum.kind == Stratum::Kind::memory) {
    const bool whole = sampler_.model.scope == "process";
    const bool allocates_itself = resident.layout->allocates_itself();
    ground.grows = !whole;
    for (const Area& area : sampler_.golden.symbols.divided(resident.areas)) {
      const process::Region* region = tree_.memory.at(resident.space).regions().find(area.start);
      const bool own = allocates_itself && (area.name == "[heap]" || area.name == "[anonymous]");
      if (region->allows(whole ? PROT_READ : PROT_WRITE) && (whole || own))
        ground.ranges.push_back(Range::of(area.start, area.size));
    }
    for (const Layout::Module& module : resident.layout->modules) {
      for (const symbols::Names::Entry& section : module.object->sections()) {
        if (whole || !module.own || !holds_data(section.name)) continue;
        ground.ranges.push_back(
            Range::of(VirtualAddress{section.span.start + module.bias}, section.span.size));
      }
    }
  }
  std::ranges::sort(ground.ranges, {}, &Range::start);
  for (const Range range : ground.ranges) ground.bytes += range.size();
  return ground;
}

}  // namespace twinvm::experiment
