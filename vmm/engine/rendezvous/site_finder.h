#pragma once

#include <deque>
#include <variant>

#include "engine/rendezvous/patch.h"
#include "engine/rendezvous/survey.h"
#include "engine/replica/runner.h"

namespace twinvm {

/// The leader's half of a rendezvous: moves it from wherever a timer stopped it to a site.
class SiteFinder {
 public:
  /// The processor is at the site, or it made this exit first. After Kicked, try again: each try
  /// settles for less than the one before.
  using Result = std::variant<Site, cpu::Exit>;

  /// `patience` is more than 1 on a host whose timers are erratic.
  SiteFinder(Runner& runner, unsigned patience)
      : runner_(runner), decoder_(runner.decoder), patience_(patience) {}

  /// Call whenever the processor starts a stretch, saying whether it is thought to read code.
  void begin_stretch(bool reads_code = false);

  /// Runs the guest a little. The follower pays for the probe each time that it passes the site, so
  /// after a long stretch it is worth some more exits to find one that is `cold`.
  Result advance(bool cold) { return search(cold ? Effort::cold : Effort::any); }

  /// The same for a waypoint, which is worth only a few tries and no doubtful site. Kicked means
  /// that there is none for now.
  Result find_waypoint();

  /// Runs the guest for about so much processor time, or to an exit.
  cpu::Exit run_for(Duration duration);

  /// Whether the guest has seemed to read code as data in this stretch. Nothing is planted then.
  bool reads_code() const { return reads_code_; }

 private:
  /// Which site is sought: the last one, the first that comes, or one that is seldom passed.
  enum class Effort { again, any, cold };

  struct Known {
    Site site;
    Duration since;
  };

  /// Constants among the code. No site is taken near them.
  struct Table {
    static constexpr std::uint64_t kReach = 1536;

    std::optional<VirtualAddress> middle;

    bool contains(VirtualAddress address) const {
      return middle && (address + kReach) - *middle < 2 * kReach;
    }
  };

  /// A page directory that a window has borrowed from, in the address space of `root`.
  struct Directory {
    std::uint64_t root;
    ProbeWindow window;
    Duration since;
  };

  Result search(Effort effort);
  std::optional<VirtualAddress> look_for_reads(Survey& survey, const VirtualMemory& memory);
  cpu::Exit examine_reads(Survey& survey, const VirtualMemory& memory, VirtualAddress first);
  std::vector<Candidate> list_candidates(Survey& survey, bool cold);
  std::optional<Site> site_in_string(Survey& survey);
  std::optional<cpu::Exit> keep_coldest(const ProbeSpace& space,
                                        std::vector<Candidate>& candidates);
  Result run_to_any(const ProbeSpace& space, const std::vector<Candidate>& candidates);
  Result sample(Survey& survey);
  Result accept(Site site);
  Duration code_known_since(const Site& site);
  Duration directory_known_since(const ProbeWindow& window);
  Duration least_age() const;
  Duration slice() const;
  VirtualAddress rip() const { return VirtualAddress{runner_.replica().vcpu().regs().rip}; }

  Runner& runner_;
  x86::Decoder& decoder_;
  unsigned patience_;
  Duration age_{};  ///< How long the guest has run here.
  VirtualAddress stretch_start_;
  unsigned tries_ = 0;
  unsigned waypoints_ = 0;
  bool reads_code_ = false;
  Table table_;
  std::optional<cpu::Registers> last_seen_;
  std::deque<Known> known_;  ///< Recent sites, newest first.
  std::deque<Directory> directories_;
};

}  // namespace twinvm
