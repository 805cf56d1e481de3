#include "tools/launch/campaign_results.h"

#include <fcntl.h>

#include "base/child.h"
#include "base/private_file.h"
#include "tools/campaign/report/report.h"
#include "tools/launch/campaign_run.h"

namespace twinvm::launch {

namespace {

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

/// `write` may give its text piece by piece.
void write_report(const std::string& path,
                  const std::function<void(const campaign::TextSink&)>& write) {
  if (path == "-") return write(print_out);
  if (campaign::is_database(path)) fail("{} is a database, and a report would overwrite it", path);
  const Fd file = create_private(path, O_TRUNC);
  write([&](std::string_view text) { write_all(file.get(), bytes_of_text(text), path); });
}

}  // namespace

int report_campaign(const ReportOptions& options) {
  const auto& [databases, json, html, csv] = options;
  if (databases.empty()) fail("a database is missing: twinvm campaign report --db FILE");
  const std::vector<campaign::Store> stores = open_stores(databases);
  const campaign::Summary summary = campaign::summarise(stores);
  if (!html.empty())
    write_report(html, [&](const auto& sink) { sink(campaign::as_html(summary)); });
  if (!csv.empty()) write_report(csv, std::bind_front(campaign::write_csv, std::span{stores}));
  if (json) print_out(campaign::as_json(summary));
  if (!json && html.empty() && csv.empty()) print_out(campaign::as_table(summary));
  return 0;
}

/// One shard is open at a time, as there may be thousands.
void merge_campaigns(const std::string& database, const Arguments& paths) {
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

int submit_campaign(campaign::Submission submission, const CampaignPlan& plan, Arguments record) {
  campaign::require_sbatch();
  submission.database = plan.database;
  submission.twinvm = std::filesystem::read_symlink("/proc/self/exe");

  // In a process of its own, which may have to go to the nested host, where Slurm is not.
  record.insert(record.begin(), {submission.twinvm, "campaign", "run", "--record-only"});
  if (const int failure = shell_status(Child{{.arguments = record}}.wait())) return failure;

  submission.cores = plan.jobs.value_or(1) * campaign::cores_wanted(std::ranges::max(
                                                 plan.modes, {}, campaign::cores_wanted));
  campaign::submit(submission);
  if (submission.wait)
    print_out(campaign::as_table(campaign::summarise(open_stores({plan.database}))));
  return 0;
}

}  // namespace twinvm::launch
