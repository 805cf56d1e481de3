#include "tools/launch/campaign_run.h"

#include <csignal>

#include "tools/campaign/monitor_trial.h"
#include "tools/campaign/report/report.h"
#include "tools/launch/campaign_golden.h"
#include "tools/launch/campaign_groundwork.h"
#include "tools/launch/run.h"
#include "tools/launch/signals.h"

namespace twinvm::launch {
namespace {

using campaign::Store;

/// The most samples that a ranking takes by default.
constexpr std::uint64_t kRankingSamples = 500;

/// One `campaign run`. No database is made until its golden run has proved fit for the plan, so a
/// command that fails can be corrected and given again.
class CampaignRun {
 public:
  explicit CampaignRun(const PlanMaker& make_plan)
      : plan_(make_plan({})),
        names_guest_(plan_.names_guest()),
        store_(Store::find(plan_.database, Store::Access::write)) {
    if (!plan_.golden.empty()) lender_ = Store::open(plan_.golden);
    if (!names_guest_) adopt_definition(make_plan);
    settle_model();
    const std::filesystem::path folder = std::filesystem::absolute(plan_.database).parent_path();
    checked(::access((folder / "").c_str(), W_OK), "cannot write " + plan_.database);
  }

  int run(bool record_only) {
    campaign::Subject& subject = plan_.definition.subject;
    std::optional<campaign::GoldenRun> recorded;
    if (source() != nullptr) recorded = source()->golden_runs().front();
    plan_.host = host_for_campaign(plan_.host, plan_.definition, source());
    if (plan_.host == hosts::Kind::nested) {
      return recorded ? continue_in_nested_host(subject) : record_in_nested_host(plan_);
    }
    if (names_guest_) subject.take_fingerprints(input_ = read_campaign_input(plan_));
    check_databases();
    if (!recorded) {
      start_afresh();
    } else {
      groundwork_ =
          std::make_unique<Groundwork>(plan_.host, *source(), recorded->id, plan_.definition);
      if (!store_) create_store(*recorded, lender_->golden_bytes(recorded->id));
    }
    if (record_only) return 0;

    if (const int signal = run_modes(); signal != 0) {
      say("interrupted; the same command continues the campaign");
      return status::kSignalBase + signal;
    }
    print_out(campaign::as_table(campaign::summarise({&*store_, 1})));
    return 0;
  }

 private:
  const Store* source() const { return store_ ? &*store_ : lender_ ? &*lender_ : nullptr; }

  void adopt_definition(const PlanMaker& make_plan) {
    if (source() == nullptr) {
      fail(
          "a guest is missing: twinvm campaign run --db FILE [options] -- PROGRAM [ARG...], or "
          "--kernel FILE");
    }
    if (!plan_.input.empty()) fail("--input needs a program or a --kernel");
    // A database may come from anyone, so no command is ever taken from one.
    campaign::Definition base = source()->definition();
    base.judge.clear();
    plan_ = make_plan(base);
  }

  /// A campaign that exists keeps its scope.
  void settle_model() {
    experiment::Model& model = plan_.definition.model;
    const bool whole = plan_.definition.subject.booted() || model.hits_monitor();
    if (model.scope.empty())
      model.scope = source() != nullptr ? source()->definition().model.scope
                    : whole             ? "machine"
                                        : "program";
    if (plan_.definition.subject.booted() && (model.is_traced() || model.hits_monitor())) {
      fail("{} is for a program, and not for a --kernel",
           model.is_traced() ? "--scope " + model.scope : "the target 'monitor'");
    }
    if (model.hits_monitor() && !names_guest_)
      fail("the target 'monitor' runs the program anew, so give that again, after --");
    experiment::check_as_a_whole(model);
  }

  void check_databases() const {
    if (store_) store_->require(plan_.definition);
    if (!lender_) return;
    const auto how =
        campaign::difference({lender_->definition().subject}, {plan_.definition.subject});
    if (how) fail("{} holds the golden run of another guest: {}", lender_->path(), *how);
    if (store_ &&
        store_->golden_runs().front().checksum != lender_->golden_runs().front().checksum) {
      fail("{} was begun with another golden run than that of {}", store_->path(), lender_->path());
    }
  }

  void start_afresh() {
    const Bytes bytes = record_golden(plan_, input_);
    groundwork_ = std::make_unique<Groundwork>(plan_.host, state::source_of(bytes),
                                               "the golden run", plan_.definition);
    const experiment::Golden& golden = groundwork_->golden;
    if (const int exit_status = golden.output().exit_status; exit_status != 0) {
      say(fmt::format("the golden run ended with status {}, which experiments will take as right",
                      exit_status));
    }
    create_store({.checksum = campaign::checksum_text(bytes),
                  .host = std::string{hosts::name_of(plan_.host)},
                  .duration = golden.duration(),
                  .points = golden.point_count(),
                  .exit_status = golden.output().exit_status},
                 state::source_of(bytes));
  }

  void create_store(campaign::GoldenRun golden, const state::Source& bytes) {
    if (const auto& sampler = groundwork_->sampler) {
      golden.spaces = sampler->spaces();
      golden.coverage = sampler->coverage();
      if (sampler->count() > kMostExperiments) {
        fail(
            "--exhaustive would take {} experiments, and {} is the most; choose a --function, a "
            "--window or a smaller --target",
            sampler->count(), kMostExperiments);
      }
    } else {
      golden.spaces = {monitor_trial(plan_.modes.back()).space()};
    }
    store_ = Store::create(plan_.database, plan_.definition, golden, bytes);
    const campaign::GoldenRun first = store_->golden_runs().front();
    if (first.checksum == golden.checksum) return;
    // Another process was quicker, and all must use its golden run.
    check_databases();
    groundwork_.reset();
    groundwork_ = std::make_unique<Groundwork>(plan_.host, *store_, first.id, plan_.definition);
  }

  campaign::MonitorTrial monitor_trial(Mode mode) const {
    return {plan_.definition, input_, groundwork_->golden.output(), mode};
  }

  campaign::Equipment equipment(Mode mode) const {
    return {mode, plan_.jobs, plan_.prunes, host_patience(), groundwork_->judge};
  }

  bool run_mode(Mode mode, const std::atomic<bool>& stop) {
    campaign::Goal goal = plan_.goal;
    goal.mode = mode;
    experiment::Sampler* sampler = groundwork_->sampler.get();
    if (sampler == nullptr) {
      const campaign::MonitorTrial trial = monitor_trial(mode);
      return campaign::run_experiments(
          *store_, goal, trial.workshop(store_->golden_runs().front().id, equipment(mode)), stop);
    }
    if (sampler->model.exhaustive) goal.experiments = sampler->count();
    return campaign::run_experiments(
        *store_, goal, campaign::make_laboratory(*sampler, *store_, equipment(mode)), stop);
  }

  /// What to protect is a question about the program alone, whatever the campaign's modes.
  bool rank(const std::atomic<bool>& stop) {
    const std::uint64_t most = plan_.ranking.value_or(
        std::min(plan_.goal.experiments.value_or(UINT64_MAX) / 2, kRankingSamples));
    experiment::Sampler* sampler = groundwork_->sampler.get();
    if (sampler == nullptr || most == 0 || plan_.goal.shard.count > 1) return true;
    if (store_->candidates().empty()) store_->add(sampler->candidates());
    return campaign::run_samples(
        *store_, most, campaign::make_laboratory(*sampler, *store_, equipment(Mode::performance)),
        stop);
  }

  /// Returns the signal that stopped it, or 0.
  int run_modes() {
    std::atomic<int> signal = 0;
    std::atomic<bool> stop = false;
    const SignalRelay relay{[&](int number, bool /*from_terminal*/) {
      if (number != SIGINT && number != SIGTERM && number != SIGHUP && number != SIGQUIT) return;
      // The first waits for the experiments that are running. The database survives the second.
      if (signal.exchange(number) != 0) std::_Exit(status::kSignalBase + number);
      stop = true;
    }};
    const bool finished =
        std::ranges::all_of(plan_.modes, [&](Mode mode) { return run_mode(mode, stop); }) &&
        rank(stop);
    return finished ? 0 : signal.load();
  }

  CampaignPlan plan_;
  bool names_guest_;
  Bytes input_;
  std::optional<Store> store_;
  std::optional<Store> lender_;
  std::unique_ptr<Groundwork> groundwork_;
};

}  // namespace

void print_out(std::string_view text) { write_all(STDOUT_FILENO, bytes_of_text(text), "stdout"); }

int run_campaign(const PlanMaker& make_plan, bool record_only) {
  return CampaignRun{make_plan}.run(record_only);
}

}  // namespace twinvm::launch
