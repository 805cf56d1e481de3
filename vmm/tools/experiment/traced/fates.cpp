#include "tools/experiment/traced/fates.h"

#include <algorithm>
#include <climits>
#include <cstring>

namespace twinvm::experiment {

Fates::Watches& Fates::watches_of(const Strand& strand) {
  if (strand.serial >= registers_.size()) registers_.resize(strand.serial + 1);
  return registers_[strand.serial];
}

void Fates::watch(std::size_t fault, const Strand& strand, trace::cell::Number cell) {
  watches_of(strand).emplace(cell, Watch{fault, registers_changed_ = ++order_});
  ++open_;
}

void Fates::watch(std::size_t fault, PhysicalAddress byte) {
  pages_.resize(std::max(pages_.size(), page_of(byte) + 1));
  std::unique_ptr<Page>& page = pages_[page_of(byte)];
  if (!page) page = std::make_unique<Page>();
  page->watches.emplace(byte.page_offset(), Watch{fault, ++order_});
  page->marks[byte.page_offset()] = 1;
  ++open_;
}

/// Without a use, they are overwritten.
void Fates::end(Watches& watches, std::uint64_t first, std::uint64_t count,
                const std::function<Moment()>* use) {
  for (auto watch = watches.lower_bound(first);
       watch != watches.end() && watch->first < first + count; watch = watches.erase(watch)) {
    Fate& fate = fates_[watch->second.fault];
    if (use != nullptr && !fate.use) {
      fate.use = (*use)();
      fate.has_copy = !saved_.empty();
    }
    --open_;
  }
}

/// Returns whether it meets a watch.
inline bool Fates::note(const trace::Access& access, bool is_sure) {
  const PageNumber number = page_of(access.place);
  if (access.writes) {
    if (number >= written_.size()) written_.resize(number + 1);
    (is_sure ? written_[number].surely : written_[number].perhaps) = order_;
  }
  if (number >= pages_.size() || !pages_[number]) return false;
  const std::uint8_t* marks = &pages_[number]->marks[access.place.page_offset()];
  if (access.size > sizeof(std::uint64_t)) return std::memchr(marks, 1, access.size) != nullptr;
  std::uint64_t eight = 0;
  std::memcpy(&eight, marks, sizeof eight);
  return eight << (sizeof eight - access.size) * CHAR_BIT != 0;
}

void Fates::touch(const trace::Access& access, const std::function<Moment()>& use) {
  std::unique_ptr<Page>& page = pages_[page_of(access.place)];
  end(page->watches, access.place.page_offset(), access.size, access.reads ? &use : nullptr);
  std::fill_n(&page->marks[access.place.page_offset()], access.size, 0);
  if (page->watches.empty()) page.reset();
}

/// At the first call of each function in a library, the dynamic linker saves all vector registers
/// and puts them back. Taking that for a use would leave hardly one of their flips unread.
bool Fates::follow_linker(const Sight& sight) {
  using trace::cell::kCount, trace::cell::kMasks;
  const trace::Step& step = sight.passage.block.steps.front();
  const std::size_t thread = sight.strand.serial;
  const bool saves = step.vectors == trace::Step::Vectors::saves;
  if (!tracker_.catalogue.code_at(*sight.strand.resident->layout, step.address)
           .region.starts_with("ld-linux") ||
      (!saves && !saved_.contains(thread))) {
    return false;
  }
  Watches& watches = watches_of(sight.strand);
  const std::function<Moment()> use = [&] {
    return tracker_.moment(sight.strand, sight.passage.start, step.address);
  };
  end(watches, 0, kMasks, &use);
  if (saves) {
    open_ += saved_[thread].emplace_back(watches).size();
    for (const auto& [cell, watch] : watches) fates_[watch.fault].may_be_compared = true;
    return true;
  }
  end(watches, kMasks, kCount, nullptr);
  watches = std::move(saved_[thread].back());
  saved_[thread].pop_back();
  if (saved_[thread].empty()) saved_.erase(thread);
  registers_changed_ = ++order_;
  return true;
}

void Fates::follow_registers(const Sight& sight, unsigned first, unsigned end_step) {
  const trace::Passage& passage = sight.passage;
  Watches& watches = watches_of(sight.strand);
  for (unsigned step = first; step < end_step; ++step) {
    const trace::Step& made = passage.block.steps[step];
    const std::function<Moment()> use = [&] {
      return tracker_.moment(sight.strand, passage.start + step, made.address);
    };
    for (const trace::RegisterUse& cells : made.registers) {
      end(watches, cells.first, cells.count, cells.reads || passage.unfinished ? &use : nullptr);
    }
  }
}

void Fates::follow(const Sight& sight, unsigned first, unsigned end_step) {
  const trace::Passage& passage = sight.passage;
  const trace::Block& block = passage.block;
  if (first == end_step) return;
  const auto moment_of = [&](unsigned step) {
    return [&, step] {
      return tracker_.moment(sight.strand, passage.start + step, block.steps[step].address);
    };
  };

  // Running an instruction reads it.
  if (page_of(block.place) < pages_.size() && pages_[page_of(block.place)]) {
    for (unsigned step = first; step < end_step; ++step) {
      const PhysicalAddress place = block.place + (block.steps[step].address - block.address());
      const trace::Access fetch{
          {},
          place,
          std::min<std::size_t>(block.steps[step].size, kPageSize - place.page_offset()),
          true};
      if (note(fetch)) touch(fetch, moment_of(step));
    }
  }
  if (const trace::Step& last = block.steps[end_step - 1];
      (last.end() - 1).page_start() != block.address().page_start()) {
    const auto rest = tracker_.translate(*sight.strand.resident, last.end().page_start());
    const trace::Access fetch{{}, rest.value_or(PhysicalAddress{}), last.end().page_offset(), true};
    if (rest && note(fetch)) touch(fetch, moment_of(end_step - 1));
  }
  passage.each_access(first, end_step, [&](unsigned step, const trace::Access& access) {
    const bool is_sure = !passage.unfinished && !block.steps[step].may_skip_store;
    if (note(access, is_sure)) touch(access, moment_of(step));
  });

  if (block.steps.front().vectors != trace::Step::Vectors::nothing && follow_linker(sight)) return;
  if (block.id >= harmless_.size()) harmless_.resize(block.id + 1);
  if (harmless_[block.id] == registers_changed_ || watches_of(sight.strand).empty()) return;
  follow_registers(sight, first, end_step);
  if (first == 0 && end_step == block.steps.size()) harmless_[block.id] = registers_changed_;
}

void Fates::served(const trace::Access& access) {
  if (note(access)) touch(access, [this] { return tracker_.last_moment(*tracker_.strand()); });
}

void Fates::discarded(PhysicalAddress start, std::uint64_t size) {
  for (PageNumber number = page_of(start); number < std::min(page_of(start + size), pages_.size());
       ++number) {
    if (const std::unique_ptr<Page> page = std::move(pages_[number]))
      end(page->watches, 0, kPageSize, nullptr);
  }
}

/// The exit before a checkpoint may have ended the thread, or replaced its registers. That shows
/// only when the guest goes on.
void Fates::doubt_last_checkpoint() {
  for (const std::size_t fault : just_compared_) {
    fates_[fault].compared = false;
    fates_[fault].may_be_compared = true;
  }
}

void Fates::upset(const Strand& strand) {
  doubt_last_checkpoint();
  const std::function<Moment()> use = [&] { return tracker_.last_moment(strand); };
  end(watches_of(strand), 0, trace::cell::kCount, &use);
}

void Fates::resumed(const Strand& strand) {
  if (std::exchange(running_, strand.serial) != strand.serial) {
    doubt_last_checkpoint();
    registers_changed_ = ++order_;
  }
  just_compared_.clear();
}

/// An exception has its own stack pointer and flags.
void Fates::exiting(const Strand& strand) {
  constexpr trace::cell::Number kStackPointer = trace::cell::general(4);
  for (const auto& [cell, watch] : watches_of(strand)) {
    if (cell >= trace::cell::kInstructionPointer) break;
    Fate& fate = fates_[watch.fault];
    if (!fate.use)
      (cell - kStackPointer < sizeof(std::uint64_t) ? fate.may_be_compared : fate.compared) = true;
  }
}

void Fates::checkpoint() {
  for (std::size_t thread = 0; thread < registers_.size(); ++thread) {
    for (const auto& [cell, watch] : registers_[thread]) {
      Fate& fate = fates_[watch.fault];
      if (fate.use || fate.compared) continue;
      // A thread that is not running may have ended.
      (thread == running_ ? fate.compared : fate.may_be_compared) = true;
      if (fate.compared) just_compared_.push_back(watch.fault);
    }
  }
  for (PageNumber number = 0; number < std::min(pages_.size(), written_.size()); ++number) {
    if (!pages_[number]) continue;
    for (const auto& [offset, watch] : pages_[number]->watches) {
      Fate& fate = fates_[watch.fault];
      if (fate.use) continue;
      if (written_[number].surely >= watch.since) fate.compared = true;
      if (written_[number].perhaps >= watch.since) fate.may_be_compared = true;
    }
  }
}

}  // namespace twinvm::experiment
