#include "simulation/two_hosts.h"

#include <list>
#include <thread>

#include "base/finally.h"
#include "simulation/judge.h"
#include "simulation/network.h"
#include "simulation/storage.h"
#include "standby/primary.h"
#include "standby/receiver.h"

namespace twinvm::simulation {
namespace {

class TwoHosts {
 public:
  TwoHosts(Dice& dice, const Plan& plan, Marks& marks, bool verbose)
      : dice_(dice), plan_(plan), marks_(marks), verbose_(verbose) {}

  unsigned to_the_end() {
    {
      const std::jthread standby{[this] { run_standby(); }};
      std::jthread{[this] { run_primary(); }}.join();
      // One that no primary has reached would wait for ever.
      host().sleep(1s);
      if (!reached_) receiver_.leave(Error{"no primary came"});
    }
    give_verdict();
    return primary_.judge.tally.landed + standby_.judge.tally.landed;
  }

 private:
  struct Side {
    Side(TwoHosts& both, Party party)
        : site(both.troubles_.site(party)),
          judge(both.plan_, both.marks_, both.verbose_, party == Party::standby),
          system(both.dice_, both.plan_.speed),
          world(both.dice_, both.guest_, both.plan_.world, &both.expected_),
          mount(both.storage_, party, world) {}

    Site& site;
    Judge judge;
    Telemetry telemetry;
    Telemetry::Subscription listening{telemetry, std::bind_front(&Judge::observe, &judge)};
    ras::Health health{telemetry};
    ToySystem system;
    ToyWorld world;
    Mount mount;

    // How it has ended.
    bool died = false;
    int exit_status = 0;
    std::string message;

    bool says(std::string_view words) const { return message.find(words) != message.npos; }

    void run(const std::function<Outcome()>& body) {
      try {
        const Outcome outcome = body();
        exit_status = outcome.exit_status;
        message = outcome.message;
      } catch (const Error& error) {
        exit_status = error.exit_status();
        message = error.what();
      }
      died = site.is_dead();
      site.crash();
      judge.tell(fmt::format("{} with {} {}", died ? "is dead" : "ends", exit_status, message));
    }
  };

  // ---- The primary

  void run_primary() {
    Side& own = primary_;
    own.site.enter();
    standby::Primary primary{{std::bind_front(&ToyNetwork::dial, &network_), own.mount, own.site,
                              own.mount, own.telemetry, pair_.timeout},
                             {}};
    Machine::Settings settings = plan_.machine;
    settings.outlet = &primary;
    Faults faults{dice_,
                  plan_.faults,
                  own.judge.tally,
                  own.system,
                  own.world,
                  own.telemetry,
                  settings.mode == Mode::reliable};
    Machine machine{own.system, guest_, own.world, own.health, faults, settings};

    std::vector<std::string> addresses;
    for (unsigned path = 0; path < pair_.paths; ++path) addresses.push_back(std::to_string(path));
    const auto run_machine = [&] {
      const std::jthread radiation{[&] {
        while (rest(faults.irradiate())) continue;
      }};
      const std::jthread user{[&] { give_orders(machine, primary, addresses); }};
      const Finally end{[this] {
        ended_ = true;
        host().wake(this);
      }};
      return machine.run();
    };
    own.run([&] {
      return primary.run(machine, pair_.attaches_late ? std::vector<std::string>{} : addresses,
                         run_machine, std::identity{});
    });
  }

  void give_orders(Machine& machine, standby::Primary& primary,
                   const std::vector<std::string>& addresses) {
    bool attaches = pair_.attaches_late;
    bool migrates = pair_.migrates;
    while (rest(dice_.up_to(2 * plan_.between_orders))) {
      if (std::exchange(attaches, false)) {
        primary.attach(addresses);
      } else if (migrates && dice_.chance(0.3)) {
        migrates = false;
        primary.migrate(addresses);
      } else if (plan_.switches && dice_.chance(0.5)) {
        machine.request_mode(dice_.chance(0.6) ? Mode::reliable : Mode::performance);
      }
    }
  }

  /// False once the primary's machine has ended.
  bool rest(Duration time) {
    if (!ended_) host().wait(this, host().now() + time);
    return !ended_;
  }

  // ---- The standby

  void run_standby() {
    standby_.site.enter();
    const std::jthread listener{[this] { listen(); }};
    standby_.run([this] {
      const Finally hang_up{[this] { receiver_.stop("it has ended"); }};
      receiver_.await_terms();
      reached_ = true;
      return follow();
    });
    network_.close();
  }

  void listen() {
    std::list<std::jthread> callers;
    while (std::unique_ptr<standby::Wire> wire = network_.accept()) {
      callers.emplace_back([this, wire = std::move(wire)] {
        try {
          receiver_.serve(*wire);
        } catch (const Error&) {
          // The primary dials again.
        }
        wire->cut();
      });
    }
  }

  Outcome follow() {
    Side& own = standby_;
    Machine::Settings settings = plan_.machine;
    settings.mode = pair_.standby_checks ? Mode::reliable : Mode::performance;
    settings.feed = &receiver_.feed();
    settings.load = [this](Replica& replica) {
      if (std::exchange(has_copy_, false)) ++marks_["copy: made again"];
      receiver_.load(replica);
      has_copy_ = true;
    };
    Faults faults{dice_,     plan_.faults,  own.judge.tally,     own.system,
                  own.world, own.telemetry, pair_.standby_checks};
    Machine machine{own.system, guest_, own.world, own.health, faults, settings};
    receiver_.begin({own.mount, own.telemetry, [&] { machine.request_log(false); }});
    return machine.run();
  }

  // ---- The verdict

  /// Each host may end with an error only for a reason that is true.
  void check_end(Side& side) {
    if (side.died || side.exit_status == 0 || side.exit_status == status::kMoved) return;
    if (side.says("the primary's host is damaged") && primary_.judge.tally.lasting_damage) return;
    if (side.exit_status == status::kUnrecovered) return side.judge.excuse(side.message);
    const Side& other = &side == &primary_ ? standby_ : primary_;
    const bool troubled = troubles_.have_begun() || plan_.host.stalls > 0 ||
                          other.exit_status == status::kUnrecovered;
    if (side.says("no primary came") || side.says("go: the guest has ended")) return;
    for (const char* reason : {"cannot attach", "before this standby had a whole copy",
                               "has lost touch", "has let this standby go", "as the guest moved"}) {
      if (side.says(reason) && (troubled || !has_copy_)) return;
    }
    violated(fmt::format("a host ended with {}: {}", side.exit_status, side.message));
  }

  void give_verdict() {
    check_end(primary_);
    check_end(standby_);
    const auto finished = [](const Side& side) { return !side.died && side.exit_status == 0; };
    if (finished(primary_) || finished(standby_)) {
      if (!storage_.is_complete()) violated("some output is missing");
      const bool moved = primary_.exit_status == status::kMoved && !primary_.died;
      ++marks_[storage_.writer == Party::primary ? "two hosts: the primary finishes"
               : moved                           ? "two hosts: moved"
               : primary_.died                   ? "two hosts: taken over"
                                                 : "two hosts: taken over from a live primary"];
      return;
    }
    // Only a second failure, or one while there is no standby, may lose the guest.
    if (standby_.died || standby_.exit_status == status::kUnrecovered) {
      ++marks_["two hosts: both lost"];
    } else if (!has_copy_ || primary_.says("cannot attach")) {
      ++marks_["two hosts: lost before the copy"];
    } else if (primary_.mount.has_parted() &&
               (primary_.died || primary_.exit_status == status::kUnrecovered)) {
      ++marks_["two hosts: lost after parting"];
    } else {
      violated("the guest is lost, though its standby was sound");
    }
  }

  Dice& dice_;
  const Plan& plan_;
  const StandbyPlan& pair_ = plan_.standby.value();
  Marks& marks_;
  bool verbose_;

  ToyGuest guest_{dice_, plan_.faults.cpus, plan_.unstable, plan_.tick};
  const std::vector<Traffic> expected_ = plain_run(dice_, guest_);
  Troubles troubles_{pair_, [this](const std::string& what) {
                       ++marks_["trouble: " + what];
                       primary_.judge.tell(what);
                     }};
  ToyNetwork network_{dice_, pair_.delay, troubles_};
  /// The storage must finish a write within the time between the fence and a takeover.
  SharedStorage storage_{dice_, troubles_, marks_, expected_,
                         pair_.timeout - standby::fence_after(pair_.timeout)};
  Side primary_{*this, Party::primary};
  Side standby_{*this, Party::standby};
  standby::Receiver receiver_{standby_.mount};

  bool ended_ = false;
  bool reached_ = false;
  bool has_copy_ = false;
};

}  // namespace

unsigned run_with_standby(Dice& dice, const Plan& plan, Marks& marks, bool verbose) {
  return TwoHosts{dice, plan, marks, verbose}.to_the_end();
}

}  // namespace twinvm::simulation
