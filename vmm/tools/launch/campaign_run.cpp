#include "tools/launch/campaign_run.h"

#include <csignal>

#include "base/cores.h"
#include "tools/campaign/judge.h"
#include "tools/campaign/report/report.h"
#include "tools/campaign/text.h"
#include "tools/launch/campaign_golden.h"
#include "tools/launch/run.h"
#include "tools/launch/signals.h"

namespace twinvm::launch {
namespace {

using campaign::Store;

/// A golden run that is ready for experiments.
struct Groundwork {
  Groundwork(hosts::Kind host, const state::Source& bytes, const std::string& name,
             const campaign::Definition& definition)
      : golden(hosts::open(host), bytes, name), sampler(golden, definition.model, definition.seed) {
    if (definition.judge.empty()) return;
    campaign::try_judge(definition.judge, golden.output());
    judge = campaign::command_judge(definition.judge);
  }

  experiment::Lab::Settings lab_settings(Mode mode, std::vector<unsigned> cores) const {
    return {.reliable = mode == Mode::reliable,
            .cores = std::move(cores),
            .patience = host_patience(),
            .judge = judge};
  }

  experiment::Golden golden;
  experiment::Sampler sampler;
  experiment::Judge judge;
};

std::unique_ptr<Groundwork> load_groundwork(hosts::Kind host, const Store& store,
                                            std::int64_t golden,
                                            const campaign::Definition& definition) {
  return std::make_unique<Groundwork>(host, store.golden_bytes(golden),
                                      "the golden run of " + store.path(), definition);
}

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
    const Bytes input = names_guest_ ? read_campaign_input(plan_) : Bytes{};
    if (names_guest_) subject.take_fingerprints(input);
    check_databases();
    if (!recorded) {
      start_afresh(input);
    } else {
      groundwork_ = load_groundwork(plan_.host, *source(), recorded->id, plan_.definition);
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

  void start_afresh(ByteView input) {
    const Bytes bytes = record_golden(plan_, input);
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
    golden.spaces = groundwork_->sampler.spaces();
    store_ = Store::create(plan_.database, plan_.definition, golden, bytes);
    const campaign::GoldenRun first = store_->golden_runs().front();
    if (first.checksum == golden.checksum) return;
    // Another process was quicker, and all must use its golden run.
    check_databases();
    groundwork_.reset();
    groundwork_ = load_groundwork(plan_.host, *store_, first.id, plan_.definition);
  }

  campaign::Workshop workshop(Mode mode) const {
    const std::vector<unsigned> cores = usable_cores();
    const unsigned jobs =
        plan_.jobs.value_or(std::max<unsigned>(cores.size() / campaign::cores_wanted(mode), 1));
    const Groundwork& ground = *groundwork_;
    const auto make_bench = [=, &ground, id = store_->golden_runs().front().id](unsigned job) {
      const auto lab = std::make_shared<experiment::Lab>(
          ground.golden, ground.sampler,
          ground.lab_settings(mode, campaign::cores_of_job(cores, mode, job, jobs)));
      return [=, &ground](std::uint64_t number) {
        return campaign::make_row(mode, id, ground.golden.output(), lab->run(number));
      };
    };
    return {.targets = ground.sampler.spaces().size(),
            .point_of = [&ground](std::uint64_t number) { return ground.sampler.point_of(number); },
            .jobs = jobs,
            .make_bench = make_bench};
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
    campaign::Goal goal = plan_.goal;
    for (const Mode mode : plan_.modes) {
      goal.mode = mode;
      if (!campaign::run_experiments(*store_, goal, workshop(mode), stop)) return signal;
    }
    return 0;
  }

  CampaignPlan plan_;
  bool names_guest_;
  std::optional<Store> store_;
  std::optional<Store> lender_;
  std::unique_ptr<Groundwork> groundwork_;
};

/// Without a mode, the one that has the experiment. If both have, the one where it did more.
campaign::Row stored_experiment(const Store& store, const RerunOptions& options) {
  std::vector<campaign::Row> rows;
  for (const Mode mode : campaign::kModes) {
    if (options.mode.value_or(mode) != mode) continue;
    if (auto row = store.row(mode, *options.number)) rows.push_back(std::move(*row));
  }
  if (rows.empty()) {
    fail("{} has no experiment {}{}", store.path(), *options.number,
         options.mode ? fmt::format(" in {} mode", name_of(*options.mode)) : "");
  }
  return std::ranges::max(rows, {}, [](const campaign::Row& row) { return row.result.verdict; });
}

}  // namespace

void print_out(std::string_view text) { write_all(STDOUT_FILENO, bytes_of_text(text), "stdout"); }

int run_campaign(const PlanMaker& make_plan, bool record_only) {
  return CampaignRun{make_plan}.run(record_only);
}

int rerun_experiment(const RerunOptions& options) {
  if (options.database.empty() || !options.number) {
    fail("a database and an experiment's id are needed: twinvm campaign rerun --db FILE ID");
  }
  const Store store = Store::open(options.database);
  const campaign::Row stored = stored_experiment(store, options);
  campaign::Definition definition = store.definition();
  const hosts::Kind host = host_for_campaign(options.host, definition, &store);
  if (host == hosts::Kind::nested) {
    return continue_in_nested_host(definition.subject);
  }
  if (!definition.judge.empty() && options.judge.empty()) {
    say(fmt::format("comparing outputs exactly; the campaign had --judge {}",
                    campaign::printable(campaign::shell_words({definition.judge}))));
  }
  definition.judge = options.judge;

  const auto ground = load_groundwork(host, store, stored.golden, definition);
  const std::vector<unsigned> cores = campaign::cores_of_job(usable_cores(), stored.mode, 0, 1);
  experiment::Result result =
      experiment::Lab{ground->golden, ground->sampler, ground->lab_settings(stored.mode, cores)}
          .run(*options.number);
  const experiment::Output& output = ground->golden.output();
  campaign::Rerun rerun{.stored = stored.result.verdict};
  if (result.output) rerun.deviations = campaign::deviations(output, *result.output);
  rerun.row = campaign::make_row(stored.mode, stored.golden, output, std::move(result));
  print_out(options.json ? campaign::as_json(rerun) : campaign::as_table(rerun));
  return 0;
}

}  // namespace twinvm::launch
