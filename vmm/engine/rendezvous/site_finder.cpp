#include "engine/rendezvous/site_finder.h"

#include <algorithm>

#include "backends/x86/paging.h"
#include "base/finally.h"
#include "base/usage.h"
#include "engine/rendezvous/probe.h"
#include "engine/rendezvous/survey.h"

namespace twinvm {
namespace {

constexpr std::size_t kMostCandidates = 48;
constexpr std::size_t kMostKnown = 32;
constexpr std::size_t kLookForReads = 24;
constexpr unsigned kTriesBeforeDoubt = 5;
constexpr unsigned kTriesToAvoidHalfDone = 12;

/// The follower looks several times within this for code or tables that are still being made.
constexpr Duration kLeastAge = 3ms;

Grade worst_grade(unsigned tries) {
  return tries < 2 ? Grade::single : tries < kTriesBeforeDoubt ? Grade::several : Grade::doubtful;
}

std::optional<Candidate> consider_again(Survey& survey, const Site& site) {
  auto again = survey.consider(site.address);
  const bool same = again && again->site.physical == site.physical && again->site.code == site.code;
  return same && again->grade != Grade::doubtful ? again : std::nullopt;
}

}  // namespace

void SiteFinder::begin_stretch(bool reads_code) {
  stretch_start_ = rip();
  tries_ = 0;
  reads_code_ = reads_code;
  last_seen_.reset();

  // What was there before this stretch needs no waiting for, unless it has gone: a kernel soon
  // builds another address space from the very same pages.
  age_ += least_age();
  const cpu::SpecialRegisters& special = runner_.replica().vcpu().special();
  const VirtualMemory memory{runner_.replica().memory(), special};
  std::erase_if(directories_, [&](const Directory& known) {
    return known.root == special.cr3 &&
           memory.entry_address(known.window.base, x86::paging::kDirectoryLevel) !=
               known.window.borrowed_entry;
  });
}

SiteFinder::Result SiteFinder::search(Effort effort) {
  Replica& replica = runner_.replica();
  const cpu::SpecialRegisters& special = replica.vcpu().special();
  const auto window =
      replica.settle() ? replica.platform().probe_window(*replica.turn(), rip()) : std::nullopt;
  if (!window || (window->width == x86::CodeWidth::bits64) != (special.cs.l != 0))
    return run_for(slice());
  decoder_.set_width(window->width);

  // An interrupt that was delivered at an earlier site may yet return there.
  std::set entries{stretch_start_, rip()};
  for (const Known& known : known_) entries.insert(known.site.address);
  const VirtualMemory memory{replica.memory(), special};
  Survey survey{decoder_, memory, *window, std::move(entries)};
  if (auto site = site_in_string(survey)) return accept(std::move(*site));

  if (in_user_mode(special) && window->width == x86::CodeWidth::bits64) {
    if (reads_code_) return sample(survey);
    if (const auto read = look_for_reads(survey, memory); read && !table_.contains(*read))
      return examine_reads(survey, memory, *read);
  }

  const bool cold = effort == Effort::cold && tries_ < 2;
  std::vector<Candidate> candidates;
  if (effort != Effort::again) {
    candidates = list_candidates(survey, cold);
  } else if (auto last = consider_again(survey, known_.front().site)) {
    candidates.push_back(std::move(*last));
  }
  std::erase_if(candidates,
                [&](const Candidate& each) { return table_.contains(each.site.address); });
  ++tries_;
  if (candidates.empty()) return run_for(slice());

  ProbeSpace space{replica, *window, in_user_mode(special), ProbeSpace::Use::finding};
  space.map();
  const auto exit = cold ? keep_coldest(space, candidates) : std::nullopt;
  Result result = exit ? Result{*exit} : run_to_any(space, candidates);
  space.unmap();
  if (auto* site = std::get_if<Site>(&result)) result = accept(std::move(*site));
  if (const auto* stop = std::get_if<cpu::Exit>(&result); stop == nullptr || kicked(*stop))
    replica.forget_borrowed();
  return result;
}

SiteFinder::Result SiteFinder::find_waypoint() {
  const Finally start_afresh{[this] {
    tries_ = 0;
    last_seen_.reset();
  }};
  // Most of the cost is in looking around, and most guests stay in one loop.
  constexpr unsigned kBetweenLooks = 8;
  const bool repeats = !known_.empty() && waypoints_++ % kBetweenLooks != 0;
  for (unsigned i = 0; i < kTriesBeforeDoubt && tries_ < kTriesBeforeDoubt && !reads_code_; ++i) {
    Result result = search(repeats && i == 0 ? Effort::again : Effort::cold);
    const auto* site = std::get_if<Site>(&result);
    if (site != nullptr ? !site->inside_string : !kicked(std::get<cpu::Exit>(result)))
      return result;
  }
  return cpu::Kicked{};
}

std::optional<VirtualAddress> SiteFinder::look_for_reads(Survey& survey,
                                                         const VirtualMemory& memory) {
  return code_read_by(survey.walk(rip(), kLookForReads), runner_.replica().vcpu().regs(), memory);
}

/// Assembly often keeps a table of constants among its code. A check of the code itself moves on.
cpu::Exit SiteFinder::examine_reads(Survey& survey, const VirtualMemory& memory,
                                    VirtualAddress first) {
  constexpr unsigned kLooks = 12;
  const Table table{first};
  unsigned sightings = 0;
  bool runs_elsewhere = false;
  reads_code_ = true;
  for (unsigned look = 0; look < kLooks; ++look) {
    cpu::Exit exit = run_for(slice() / 4);
    if (!kicked(exit)) return exit;
    const auto read = look_for_reads(survey, memory);
    if (read && !table.contains(*read)) return exit;
    sightings += read ? 1 : 0;
    runs_elsewhere = runs_elsewhere || !table.contains(rip());
  }
  if (sightings != 0 && runs_elsewhere) {
    table_ = table;
    reads_code_ = false;
  }
  return cpu::Kicked{};
}

std::vector<Candidate> SiteFinder::list_candidates(Survey& survey, bool cold) {
  const Grade worst = worst_grade(tries_);
  const auto preference =
      tries_ >= 3 && tries_ % 2 == 1 ? Survey::Preference::nearer : Survey::Preference::better;
  std::vector<Candidate> candidates =
      survey.explore(rip(), cold ? 200 : 24 << std::min(tries_, 3U), worst, preference);

  // Earlier sites reach beyond what control flow shows from here, such as the callers.
  for (const Known& known : known_) {
    if (!cold && !known.site.recently_written) continue;
    auto again = consider_again(survey, known.site);
    if (!again || again->grade > std::min(worst, Grade::single)) continue;
    std::erase_if(candidates, [&](const Candidate& c) { return overlap(c.site, again->site); });
    candidates.insert(candidates.begin(), std::move(*again));
  }
  if (candidates.size() > kMostCandidates) candidates.resize(kMostCandidates);
  return candidates;
}

std::optional<Site> SiteFinder::site_in_string(Survey& survey) {
  const cpu::Registers regs = runner_.replica().vcpu().regs();
  const auto before = std::exchange(last_seen_, regs);
  if (tries_ < 2 || !before || before->rip != regs.rip || before->rcx == regs.rcx) {
    return std::nullopt;
  }
  // A follower that is stopped by a shortened count never meets the fault.
  if (runner_.replica().vcpu().taking_exception()) return std::nullopt;
  const auto instruction = survey.decode(rip());
  auto candidate = instruction && instruction->repeat_width != 0 && regs.rcx != 0
                       ? survey.consider(rip())
                       : std::nullopt;
  if (!candidate || candidate->grade > worst_grade(tries_)) return std::nullopt;
  candidate->site.inside_string = true;
  return std::move(candidate->site);
}

std::optional<cpu::Exit> SiteFinder::keep_coldest(const ProbeSpace& space,
                                                  std::vector<Candidate>& candidates) {
  x86::Emitter out = space.emitter();
  out.mov(space.trap(0), x86::Gpr::rax);  // Never run: see run_to_any.
  std::deque<Patch> patches;
  for (unsigned i = 0; i < candidates.size(); ++i) {
    const Site& site = candidates[i].site;
    if (candidates[i].grade != Grade::plain) continue;
    patches.emplace_back(runner_.replica().memory(), site.physical, jump_from(site, out.here()));
    emit_counter(out, decoder_, space, site, i);
  }
  if (patches.empty()) return std::nullopt;
  space.load(out.code());
  clear_counters(space);
  cpu::Exit exit = run_for(slice());
  patches.clear();
  // Only a fault can keep it in there, and then the follower will disagree.
  for (int i = 0; i < 100 && kicked(exit) && space.contains(rip()); ++i)
    exit = run_for(slice() / 2);
  if (!kicked(exit)) return exit;

  // A site that was passed only once may not come again.
  const auto heat = [&](const Candidate& candidate) {
    const std::uint64_t count = read_counter(space, &candidate - candidates.data());
    return count < 2 ? ~0ULL - count : count;
  };
  const auto coldest = std::ranges::min_element(candidates, {}, heat);
  if (heat(*coldest) != ~0ULL) candidates = {*coldest};
  return std::nullopt;
}

SiteFinder::Result SiteFinder::run_to_any(const ProbeSpace& space,
                                          const std::vector<Candidate>& candidates) {
  x86::Emitter out = space.emitter();
  // No jump from here is the follower's, so replicas that do read one read different bytes.
  out.mov(space.trap(candidates.size()), x86::Gpr::rax);
  std::vector<VirtualAddress> stubs;
  std::deque<Patch> patches;
  for (unsigned i = 0; i < candidates.size(); ++i) {
    const Site& site = candidates[i].site;
    stubs.push_back(out.here());
    out.mov(space.trap(i), x86::Gpr::rax);
    if (rip() - (site.address + 1) < x86::kJumpSize - 1) continue;
    // The timer may have caught it half done, as a gather can be, or an emulator's wide store. No
    // follower would ever see that state.
    if (rip() == site.address && candidates[i].starts_with_access && tries_ < kTriesToAvoidHalfDone)
      continue;
    patches.emplace_back(runner_.replica().memory(), site.physical, jump_from(site, stubs[i]));
  }
  space.load(out.code());

  const cpu::Exit exit = run_for(2 * slice());
  std::size_t reached = space.trap_of(exit).value_or(stubs.size());
  if (kicked(exit)) reached = std::ranges::find(stubs, rip()) - stubs.begin();
  if (reached >= stubs.size()) return exit;

  cpu::Vcpu& vcpu = runner_.replica().vcpu();
  vcpu.settle();
  vcpu.edit_regs().rip = candidates[reached].site.address.value;
  return candidates[reached].site;
}

/// Waits for a timer to stop the guest at a site. The leader's state then owes nothing to a jump,
/// so a follower that reads its own can only fail to arrive.
SiteFinder::Result SiteFinder::sample(Survey& survey) {
  constexpr unsigned kTriesForEachGrade = 3;
  auto here = survey.consider(rip());
  ++tries_;
  if (here && here->grade <= worst_grade(tries_ / kTriesForEachGrade) &&
      survey.decode(rip()).value().repeat_width == 0 &&
      (!here->starts_with_access || tries_ > kTriesToAvoidHalfDone) &&
      runner_.replica().vcpu().interruptible()) {
    return accept(std::move(here->site));
  }
  return run_for(slice() / 4);
}

SiteFinder::Result SiteFinder::accept(Site site) {
  Replica& replica = runner_.replica();
  if (replica.platform().is_fixed_code(*replica.turn(), site.address)) {
    code_known_since(site);
    return site;
  }
  const PageSet& written = replica.memory().read_log_bits();
  site.recently_written = written.contains(page_of(site.physical));
  const Duration code_since = code_known_since(site);
  Duration ripe = site.recently_written ? code_since + least_age() : 0s;
  if (const auto entry = site.window.borrowed_entry; entry && written.contains(page_of(*entry))) {
    ripe = std::max(ripe, directory_known_since(site.window) + least_age());
  }
  if (age_ >= ripe) return site;

  cpu::Exit exit = cpu::Kicked{};
  while (kicked(exit) && age_ < ripe) exit = run_for(kLeastAge);
  return exit;
}

Duration SiteFinder::code_known_since(const Site& site) {
  const auto same = std::ranges::find_if(known_, [&](const Known& known) {
    return known.site.physical == site.physical && known.site.code == site.code;
  });
  const Duration since = same == known_.end() ? age_ : same->since;
  if (same != known_.end()) known_.erase(same);
  known_.push_front({site, since});
  if (known_.size() > kMostKnown) known_.pop_back();
  return since;
}

Duration SiteFinder::directory_known_since(const ProbeWindow& window) {
  const std::uint64_t root = runner_.replica().vcpu().special().cr3;
  for (const Directory& known : directories_) {
    if (known.root == root && known.window.borrowed_entry == window.borrowed_entry)
      return known.since;
  }
  directories_.push_front({root, window, age_});
  if (directories_.size() > kMostKnown) directories_.pop_back();
  return age_;
}

Duration SiteFinder::least_age() const { return kLeastAge * patience_; }

/// On a busy host the time can be over before the guest has run. A try like that would prove
/// nothing about the sites, nor age any code.
cpu::Exit SiteFinder::run_for(Duration duration) {
  const Duration began = thread_cpu_time();
  Instant until = Clock::now() + duration;
  for (;;) {
    cpu::Exit exit = runner_.run(until);
    const Duration ran = thread_cpu_time() - began;
    if (!kicked(exit) || (Clock::now() >= until && ran >= duration * 3 / 4)) {
      age_ += duration;
      return exit;
    }
    until = Clock::now() + (duration - ran);
  }
}

Duration SiteFinder::slice() const {
  // On a slow host the first ones may end before the guest has run at all.
  return 250us * (1 << std::min(tries_ / 2, 4U));
}

}  // namespace twinvm
