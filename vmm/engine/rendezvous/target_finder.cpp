#include "engine/rendezvous/target_finder.h"

#include <asm/processor-flags.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <map>

#include "backends/cpu/registers.h"
#include "backends/x86/paging.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm {
namespace {

using Word = std::uint64_t;

constexpr std::size_t kTermsPerTrap = 4;

/// How much a probe compares at a time.
std::size_t word_size(const Site& site) {
  return site.window.width == x86::CodeWidth::bits64 ? sizeof(Word) : sizeof(std::uint32_t);
}

Word word_at(const Site& site, ByteView bytes, std::size_t at) {
  return word_size(site) == sizeof(Word) ? load<Word>(bytes, at) : load<std::uint32_t>(bytes, at);
}

bool in_upper_half(VirtualAddress address) { return static_cast<std::int64_t>(address.value) < 0; }

/// Of a page's addresses, the one that stays. A kernel's map of all RAM comes first in the upper
/// half, and what it maps for a moment comes later or in the lower half.
std::map<const WrongPage*, VirtualAddress> addresses_of(const std::vector<WrongPage>& pages,
                                                        const GuestMemory& memory,
                                                        const cpu::SpecialRegisters& special) {
  std::map<const WrongPage*, VirtualAddress> addresses;
  for (const WrongPage& page : pages) {
    if (page.address) addresses.emplace(&page, *page.address);
  }
  if (addresses.size() == pages.size()) return addresses;
  VirtualMemory{memory, special}.for_each_region([&](const VirtualMemory::Region& region) {
    if (region.user != in_user_mode(special) || !region.accessed) return;
    for (const WrongPage& page : pages) {
      const std::uint64_t offset = address_of(page.number) - region.frame;
      if (offset >= region.size) continue;
      VirtualAddress& best = addresses.emplace(&page, region.start + offset).first->second;
      if (!in_upper_half(best) && in_upper_half(region.start)) best = region.start + offset;
    }
  });
  return addresses;
}

bool moves_in_string(unsigned reg) {
  using enum x86::Gpr;
  return std::ranges::count(std::array{rcx, rsi, rdi}, static_cast<x86::Gpr>(reg)) != 0;
}

}  // namespace

TargetFinder::TargetFinder(Runner& runner, const Target& target, Budget budget,
                           std::optional<cpu::Exit>& stray_exit)
    : runner_(runner),
      decoder_(runner.decoder),
      target_(target),
      site_(target.site),
      budget_(budget),
      vcpu_(runner.replica().vcpu()),
      space_(runner.replica(), site_.window, in_user_mode(target.cpu.special),
             ProbeSpace::Use::seeking),
      stray_exit_(stray_exit),
      random_(target.digest) {
  decoder_.set_width(site_.window.width);
}

void TargetFinder::seek(const RamCheck& check_ram) {
  if (is_there(check_ram)) return;
  // Traps that teach nothing mean a difference that the probe cannot see. Every run of a string
  // instruction is such a trap, though, and so is every turn that only a page which is not hot
  // tells apart.
  unsigned fruitless_left = site_.inside_string || !target_.hot_pages.empty() ? 20'000 : 200;
  with_probe([&] {
    while (const auto terms = run_to_site() ? find_differences(check_ram) : general_terms(true)) {
      if (!learn(*terms) && --fruitless_left == 0) give_up("keeps passing it in another state");
      pass_site();
    }
  });
}

void TargetFinder::approach() {
  with_probe([this] {
    while (!run_to_site()) pass_site();
  });
}

void TargetFinder::run_to_end_of_lease() {
  Replica& replica = runner_.replica();
  const std::optional<LeaseGate> gate = replica.platform().lease_gate();
  if (!gate) return;
  const Patch closed{replica.memory(), gate->address, bytes_of(gate->closed)};
  const cpu::Exit exit = budget_.run_to_exit(runner_);
  if (replica.platform().step_back_from_gate(replica.turn().value(), exit)) return;
  stray_exit_ = exit;
  give_up(fmt::format("exited at {:#x}", vcpu_.regs().rip));
}

void TargetFinder::with_probe(const std::function<void()>& search) {
  run_to_end_of_lease();
  clear_counters(space_);
  probe_ = make_probe(decoder_, space_, site_, terms_);
  std::exception_ptr failure;
  try {
    search();
  } catch (const Divergence&) {
    failure = std::current_exception();
    withdraw();
  } catch (...) {
    failure = std::current_exception();
  }
  space_.unmap();
  if (!stray_exit_) runner_.replica().forget_borrowed();
  if (failure) std::rethrow_exception(failure);
}

void TargetFinder::withdraw() {
  constexpr int kMostTries = 100;
  jump_.reset();
  for (int i = 0; i < kMostTries && !stray_exit_; ++i) {
    if (!space_.contains(VirtualAddress{vcpu_.regs().rip})) break;
    const cpu::Exit exit = runner_.run(Clock::now() + 200us);
    if (space_.trap_of(exit)) {
      vcpu_.settle();
      vcpu_.edit_regs().rip = site_.address.value;
    } else if (!kicked(exit)) {
      stray_exit_ = exit;
    }
  }
}

/// A timer may have stopped the leader before it ran at all. No probe finds that state on a
/// software KVM, where the first instruction clears IOPL.
bool TargetFinder::is_there(const RamCheck& check_ram) {
  return cpu::difference(vcpu_.regs(), target_.cpu.regs).empty() && vcpu_.settle() &&
         !find_differences(check_ram);
}

/// Leaves the replica at the site with no trace of the probe. False if that cannot be the target.
bool TargetFinder::run_to_site() {
  space_.load(probe_.code);
  run_to_trap(0);
  ++traps_;
  const bool candidate = !site_.inside_string || advance_string();
  jump_.reset();
  space_.unmap();
  vcpu_.edit_regs().rip = site_.address.value;
  return candidate;
}

void TargetFinder::pass_site() {
  probe_ = make_probe(decoder_, space_, site_, terms_);
  vcpu_.edit_regs().rip = probe_.resume.value;
  space_.map();
}

void TargetFinder::run_to_trap(unsigned trap) {
  constexpr Duration kAwaitCode = 300us;
  constexpr Duration kWatchCode = 1ms;
  for (;;) {
    plant();
    const Duration longest = !jump_                   ? kAwaitCode
                             : site_.recently_written ? kWatchCode
                                                      : Duration::max();
    const cpu::Exit exit = budget_.run(runner_, longest, [&] { return take_load(space_, terms_); });
    if (kicked(exit)) continue;
    if (space_.trap_of(exit) != trap) {
      stray_exit_ = exit;
      give_up(fmt::format("exited at {:#x}", vcpu_.regs().rip));
    }
    vcpu_.settle();
    return;
  }
}

void TargetFinder::give_up(std::string_view what_happened) const {
  const std::string last =
      traps_ == 0 ? "" : fmt::format("; at trap {}, {} differed", traps_, last_difference_);
  throw Divergence{fmt::format("the {} missed the rendezvous at {:#x} and {}{}",
                               name_of(runner_.role()), site_.address.value, what_happened, last)};
}

/// Sets the jump, unless the code or the page directory that it needs is still to be made.
void TargetFinder::plant() {
  if (jump_ && jump_->in_place()) return;
  jump_.reset();
  GuestMemory& memory = runner_.replica().memory();
  if (!same_bytes(memory.view(site_.physical, site_.code.size()), site_.code)) return;
  if (const auto entry = site_.window.borrowed_entry) {
    const VirtualMemory mapped{memory, target_.cpu.special};
    if (mapped.entry_address(site_.window.base, x86::paging::kDirectoryLevel) != entry) return;
  }
  if (VirtualAddress{vcpu_.regs().rip} - (site_.address + 1) < x86::kJumpSize - 1) return;
  space_.map();
  jump_.emplace(memory, site_.physical, jump_from(site_, probe_.entry));
}

/// If this run of the REP passes through the target's registers, runs it that far.
bool TargetFinder::advance_string() {
  const cpu::Registers& goal = target_.cpu.regs;
  const cpu::Registers now = vcpu_.regs();
  if (now.rcx < goal.rcx) return false;
  const Word turns = now.rcx - goal.rcx;
  const Word bytes = turns * decoder_.decode(site_.code, site_.address).value().repeat_width;
  const Word distance = (now.rflags & X86_EFLAGS_DF) != 0 ? -bytes : bytes;
  const auto arrives = [&](Word from, Word to) { return from == to || from + distance == to; };
  const bool moves = turns == 0 || now.rdi != goal.rdi || now.rsi != goal.rsi;
  if (!moves || !arrives(now.rdi, goal.rdi) || !arrives(now.rsi, goal.rsi)) return false;
  if (!general_terms(true).empty()) return false;

  vcpu_.edit_regs().rcx = turns;
  vcpu_.edit_regs().rip = probe_.string.value;
  run_to_trap(1);
  vcpu_.edit_regs().rcx += goal.rcx;
  return true;
}

/// Terms that tell this point from the target, or nothing if it is the target.
std::optional<std::vector<Term>> TargetFinder::find_differences(const RamCheck& check_ram) {
  std::vector<Term> terms = general_terms(true);
  last_difference_ = cpu::difference(vcpu_.regs(), target_.cpu.regs);
  if (!last_difference_.empty()) return terms;
  last_difference_ = cpu::difference(vcpu_.save(), target_.cpu);
  if (!last_difference_.empty()) return vector_terms();
  const std::vector<WrongPage> pages = check_ram();
  if (pages.empty()) return std::nullopt;
  last_difference_ = fmt::format("the page at {:#x}", address_of(pages[0].number).value);
  // The probe runs before the string instruction, which may be what writes these words.
  return site_.inside_string ? terms : memory_terms(pages);
}

std::vector<Term> TargetFinder::general_terms(bool differing) const {
  std::vector<Term> terms;
  const unsigned count = cpu::kGeneralRegisters / (word_size(site_) == sizeof(Word) ? 1 : 2);
  for (unsigned reg = 0; reg < count; ++reg) {
    const auto field = cpu::kRegisters[reg].field;
    if (site_.inside_string && moves_in_string(reg)) continue;
    if ((vcpu_.regs().*field != target_.cpu.regs.*field) == differing) {
      terms.push_back({Term::Kind::general, reg, target_.cpu.regs.*field});
    }
  }
  return terms;
}

std::vector<Term> TargetFinder::vector_terms() const {
  using cpu::VectorState;
  const VectorState now = vcpu_.vector_state();
  std::vector<Term> terms;
  const auto compare = [&](std::size_t start, std::size_t size, std::size_t step) {
    for (std::size_t at = start; at < start + size && terms.size() < kTermsPerTrap; at += step) {
      const auto goal = word_at(site_, bytes_of(target_.cpu.vector), at);
      if (word_at(site_, bytes_of(now), at) != goal)
        terms.push_back({Term::Kind::vector, at, goal});
    }
  };
  compare(offsetof(VectorState, xmm), sizeof now.xmm, word_size(site_));
  compare(offsetof(VectorState, ymm_high), sizeof now.ymm_high, word_size(site_));
  if (word_size(site_) == sizeof(Word)) {
    compare(offsetof(VectorState, avx512), sizeof now.avx512, sizeof(Word));
  }
  compare(offsetof(VectorState, x87), sizeof now.x87, sizeof(VectorState::Lane));  // Mantissas.
  return terms;
}

std::vector<Term> TargetFinder::memory_terms(const std::vector<WrongPage>& pages) {
  const GuestMemory& memory = runner_.replica().memory();
  std::vector<Term> terms;
  const auto under_jump = [&](PhysicalAddress word) {
    return word < site_.physical + x86::kJumpSize && site_.physical < word + sizeof(Word);
  };
  // Words from each page, at random. Whichever of them is written last, the next trap comes no
  // sooner than that, so each trap skips most of what is left of the stretch.
  const auto sample = [&](const WrongPage& page, VirtualAddress address) {
    std::vector<Term> words;
    for (std::size_t at = 0; at < page.expected.size(); at += word_size(site_)) {
      const auto goal = word_at(site_, page.expected, at);
      if (word_at(site_, memory.page(page.number), at) == goal) continue;
      if (under_jump(address_of(page.number) + at)) continue;
      words.push_back({Term::Kind::memory, address.value + at, goal});
    }
    const std::size_t count = pages.size() < kTermsPerTrap ? 2 : 1;
    std::ranges::sample(words, std::back_inserter(terms), static_cast<long>(count), random_);
  };
  for (const auto& [page, address] : addresses_of(pages, memory, vcpu_.special()))
    sample(*page, address);

  std::ranges::shuffle(terms, random_);
  if (terms.size() > kTermsPerTrap) terms.resize(kTermsPerTrap);
  return terms;
}

/// Puts the terms first, where they fail soonest. False if the probe had them all.
bool TargetFinder::learn(const std::vector<Term>& terms) {
  std::vector<Term>& known = terms_;
  const bool first = known.empty();
  if (first) known = general_terms(false);
  const auto repeated =
      std::erase_if(known, [&](const Term& term) { return std::ranges::count(terms, term) != 0; });
  known.insert(known.begin(), terms.begin(), terms.end());
  while (known.size() > Probe::kMostTerms) {
    const auto oldest = std::find_if(known.rbegin(), known.rend(), [](const Term& term) {
      return term.kind != Term::Kind::general;
    });
    known.erase(std::next(oldest).base());
  }
  return first || repeated < terms.size();
}

}  // namespace twinvm
