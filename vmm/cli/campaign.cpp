#include <fcntl.h>

#include <algorithm>

#include "base/child.h"
#include "base/private_file.h"
#include "base/units.h"
#include "cli/campaign_run.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "tools/campaign/report/report.h"
#include "tools/campaign/slurm.h"

namespace twinvm::cli {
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

bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code missing;
  return std::filesystem::equivalent(a, b, missing);
}

std::vector<campaign::Store> open_stores(const Arguments& paths) {
  std::vector<campaign::Store> stores;
  for (const std::string& path : paths) {
    const auto is_open = [&](const campaign::Store& store) {
      return same_file(store.path(), path);
    };
    if (std::ranges::none_of(stores, is_open)) stores.push_back(campaign::Store::open(path));
  }
  return stores;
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
    return run_campaign(flags.settings(), record_only);
  }
};

struct ReportCommand {
  Arguments databases;
  bool json = false;
  std::string html;
  std::string csv;

  void declare(Command& command) {
    command.option("--db", "FILE", "A campaign's database; repeatable, to compare variants",
                   databases);
    command.flag("--json", "Print JSON instead of a table", json);
    command.option("--html", "FILE", "Write a page that needs no other file", html);
    command.option("--csv", "FILE", "Write a line for each experiment; - is stdout", csv);
  }

  int perform() const {
    if (databases.empty()) fail("a database is missing: twinvm campaign report --db FILE");
    const std::vector<campaign::Store> stores = open_stores(databases);
    const campaign::Summary summary = campaign::summarise(stores);
    if (!html.empty()) write(html, campaign::as_html(summary));
    if (!csv.empty()) write(csv, campaign::as_csv(stores));
    if (json) print_out(campaign::as_json(summary));
    if (!json && html.empty() && csv.empty()) print_out(campaign::as_table(summary));
    return 0;
  }

  static void write(const std::string& path, std::string_view text) {
    if (path == "-") return print_out(text);
    if (campaign::is_database(path))
      fail("{} is a database, and a report would overwrite it", path);
    write_all(create_private(path, O_TRUNC).get(), bytes_of_text(text), path);
  }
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
    merge(paths);
    return 0;
  }

  /// One shard is open at a time, as there may be thousands.
  void merge(const Arguments& paths) const {
    const campaign::Store first = campaign::Store::open(paths.front());
    const campaign::Definition definition = first.definition();
    for (const std::string& path : paths) campaign::Store::open(path).require(definition);

    const campaign::GoldenRun golden = first.golden_runs().front();
    campaign::Store whole =
        campaign::Store::create(database, definition, golden, first.golden_bytes(golden.id));
    campaign::Store::Merged total;
    for (const std::string& path : paths) {
      if (same_file(path, database)) continue;
      const campaign::Store::Merged merged = whole.merge(campaign::Store::open(path));
      total.added += merged.added;
      total.duplicates += merged.duplicates;
    }
    say(fmt::format(
        "added {} experiments to {}{}", total.added, database,
        total.duplicates > 0 ? fmt::format("; {} more were there already", total.duplicates) : ""));
    if (const std::size_t count = whole.golden_runs().size(); count > 1) {
      say(fmt::format("they come from {} golden runs of the same command; --golden shares one",
                      count));
    }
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
    campaign::require_sbatch();
    submission.database = plan.database;
    submission.twinvm = std::filesystem::read_symlink("/proc/self/exe");

    // In a process of its own, which may have to go to the nested host, where Slurm is not.
    Arguments record = as_arguments(settings);
    record.insert(record.begin(), {submission.twinvm, "campaign", "run", "--record-only"});
    if (const int failure = shell_status(Child{{.arguments = record}}.wait())) return failure;

    // The tasks find the rest in the database.
    const Arguments passed{"experiments", "mode", "judge", "host"};
    std::erase_if(settings, [&](const auto& setting) {
      return std::ranges::count(passed, setting.key) == 0;
    });
    const unsigned jobs = plan.jobs.value_or(1);
    settings.push_back({"jobs", {std::to_string(jobs)}});
    submission.run_options = as_arguments(settings);
    submission.cores =
        jobs * campaign::cores_wanted(std::ranges::max(plan.modes, {}, campaign::cores_wanted));
    campaign::submit(submission);
    if (submission.wait)
      print_out(campaign::as_table(campaign::summarise(open_stores({plan.database}))));
    return 0;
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
