#include "base/units.h"
#include "cli/campaign_plan.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "tools/launch/campaign_results.h"
#include "tools/launch/campaign_run.h"

namespace twinvm::cli {

using namespace launch;

namespace {

/// Command::rest takes all that follows its first word. This reads the options among that after
/// all.
void read_late_options(const std::function<void(Command&)>& declare, Arguments words) {
  if (words.empty()) return;
  CommandLine line;
  Command command = line.root();
  declare(command);
  bool read = false;
  command.action([&] {
    read = true;
    return 0;
  });
  line.run(std::move(words));
  if (!read) fail("give --help before any file");
}

struct RunCommand {
  CampaignFlags flags;
  bool record_only = false;

  void declare(Command& command) {
    flags.declare(command);
    command.flag("--record-only", "Stop once the database has its golden run", record_only);
  }

  int perform() {
    read_late_options([&](Command& command) { declare(command); }, flags.take_file());
    return run_campaign(std::bind_front(make_plan, flags.settings()), record_only);
  }
};

struct ReportCommand : ReportOptions {
  void declare(Command& command) {
    command.option("--db", "FILE", "A campaign's database; repeatable, to compare variants",
                   databases);
    command.flag("--json", "Print JSON instead of a table", json);
    command.option("--html", "FILE", "Write a page that needs no other file", html);
    command.option("--csv", "FILE", "Write a line for each experiment; - is stdout", csv);
  }

  int perform() const { return report_campaign(*this); }
};

struct RerunCommand {
  RerunOptions options;

  void declare(Command& command) {
    command.option("ID", "", "The experiment, as reports and the database number it",
                   [&](const std::string& text) { options.number = parse_number(text); });
    command.option("--db", "FILE", "The campaign's database", options.database);
    command.option("--mode", "MODE", "If it was run in both (default: where it did more harm)",
                   [&](const std::string& text) { options.mode = parse_mode(text); });
    command.option("--judge", "COMMAND", "As for campaign run", options.judge);
    command.option("--host", "HOST", kHostHelp,
                   [&](const std::string& text) { options.host = hosts::parse(text); });
    command.flag("--json", "Print JSON", options.json);
    command.flag_or_option(
        "--gdb", "ADDRESS",
        "Debug it from the fault on: start gdb, or wait for one at this port or socket",
        options.gdb);
  }

  int perform() const { return rerun_experiment(options); }
};

struct MergeCommand {
  std::string database;
  Arguments rest;

  void declare(Command& command) {
    command.option("--db", "FILE", "Where the results go; it may have some already", database);
    command.rest("SHARD", "The databases to take them from", rest);
  }

  int perform() {
    Arguments paths;
    while (!rest.empty()) {
      const Arguments words = std::exchange(rest, {});
      paths.push_back(words.front());
      read_late_options([&](Command& command) { declare(command); },
                        {words.begin() + 1, words.end()});
    }
    if (database.empty() || paths.empty())
      fail("files are missing: twinvm campaign merge --db FILE SHARD...");
    merge_campaigns(database, paths);
    return 0;
  }
};

struct SubmitCommand {
  static constexpr std::uint64_t kMostTasks = 100'000;

  CampaignFlags flags;
  campaign::Submission submission;

  void declare(Command& command) {
    command.option("--shards", "N", "Tasks in the array job", [&](const std::string& text) {
      submission.shards = parse_count(text, kMostTasks);
    });
    command.option("--sbatch", "OPTION", "For sbatch, such as --sbatch=--time=60; repeatable",
                   submission.sbatch_options);
    command.flag("--wait", "Wait for the merged results, and show them", submission.wait);
    flags.declare(command);
  }

  int perform() {
    read_late_options([&](Command& command) { declare(command); }, flags.take_file());
    std::vector<campaign::Setting> settings = flags.settings();
    const CampaignPlan plan = make_plan(settings);
    if (submission.shards == 0)
      fail("--shards N is missing: it says how many tasks share the work");
    if (plan.goal.margin || plan.goal.shard.count > 1)
      fail("submit takes neither --margin nor --shard");
    // The tasks find the rest in the database.
    const Arguments all = as_arguments(settings);
    const Arguments passed{"experiments", "mode", "judge", "host", "prune"};
    std::erase_if(settings, [&](const auto& setting) {
      return std::ranges::count(passed, setting.key) == 0;
    });
    settings.push_back({"jobs", {std::to_string(plan.jobs.value_or(1))}});
    submission.run_options = as_arguments(settings);
    return submit_campaign(submission, plan, all);
  }
};

template <class Subcommand>
void add_to_campaign(Command& parent, const std::string& name, const std::string& help) {
  const auto subcommand = std::make_shared<Subcommand>();
  Command command = parent.subcommand(name, help);
  subcommand->declare(command);
  command.action([subcommand] { return subcommand->perform(); });
}

}  // namespace

void add_campaign(Command twinvm) {
  Command command =
      twinvm.subcommand("campaign", "Measure what faults do to a program or an image");
  add_to_campaign<RunCommand>(command, "run", "Run experiments, or continue them");
  add_to_campaign<ReportCommand>(command, "report", "Show the results");
  add_to_campaign<RerunCommand>(command, "rerun", "Repeat one experiment, and show what happened");
  add_to_campaign<MergeCommand>(command, "merge", "Join the databases of shards");
  add_to_campaign<SubmitCommand>(command, "submit", "Run the shards as a Slurm array job");
}

}  // namespace twinvm::cli
