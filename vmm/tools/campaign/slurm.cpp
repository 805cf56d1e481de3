#include "tools/campaign/slurm.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/child.h"
#include "base/error.h"
#include "base/private_file.h"

namespace twinvm::campaign {
namespace {

using Words = std::vector<std::string>;

/// Slurm's default. An array's indices must be below it, so further shards take further arrays.
constexpr unsigned kMaxArraySize = 1001;

// The scripts never change. Paths and the user's words reach them as arguments.

constexpr std::string_view kShardScript = R"(#!/bin/sh
folder=$1 shard=$(($2 + SLURM_ARRAY_TASK_ID)) shards=$3
shift 3
exec "$@" --db "$folder/$shard.db" --shard "$shard/$shards"
)";

constexpr std::string_view kMergeScript = R"(#!/bin/sh
folder=$1
shift
exec "$@" "$folder"/*.db
)";

std::string write_script(const std::filesystem::path& path, std::string_view text) {
  write_all(create_private(path, O_TRUNC).get(), bytes_of_text(text), path.native());
  return path;
}

/// Slurm reads % in the name of a log as the start of a pattern.
std::string log_option(const std::filesystem::path& folder, std::string_view pattern) {
  std::string option = "--output=";
  for (const char letter : folder.native()) option.append(letter == '%' ? 2 : 1, letter);
  return fmt::format("{}/{}", option, pattern);
}

struct Answer {
  std::string job;  ///< Empty if it was refused.
  int status = 0;
};

Answer sbatch(std::initializer_list<Words> parts) {
  Words words{"sbatch", "--parsable"};
  for (const Words& part : parts) words.insert(words.end(), part.begin(), part.end());
  Pipe output;
  Child child{{.arguments = words, .descriptors = {{STDOUT_FILENO, output.writer.get()}}}};
  output.writer = {};
  std::string text;
  for (char letter = 0; ::read(output.reader.get(), &letter, 1) == 1;) text += letter;
  return {text.substr(0, text.find_first_not_of("0123456789")), shell_status(child.wait())};
}

Answer submit_array(const Submission& submission, const std::string& database,
                    const std::filesystem::path& folder, unsigned first, unsigned tasks) {
  const std::string log = first == 0 ? "%a.log" : fmt::format("{}+%a.log", first);
  return sbatch({{"--job-name=twinvm", fmt::format("--array=0-{}", tasks - 1),
                  fmt::format("--cpus-per-task={}", submission.cores), log_option(folder, log)},
                 submission.sbatch_options,
                 {write_script(folder / "shard.sh", kShardScript), folder, std::to_string(first),
                  std::to_string(submission.shards), submission.twinvm, "campaign", "run",
                  "--golden", database},
                 submission.run_options});
}

}  // namespace

void require_sbatch() {
  try {
    sbatch({{"--version"}});
  } catch (const Error& error) {
    fail("submit needs Slurm ({}); without it, use --shard and campaign merge", error.what());
  }
}

void submit(const Submission& submission) {
  const std::filesystem::path database = std::filesystem::absolute(submission.database);
  const std::filesystem::path folder = database.native() + ".shards";
  make_private_folder(folder);

  Words jobs;
  unsigned submitted = 0;
  while (submitted < submission.shards) {
    const unsigned tasks = std::min(submission.shards - submitted, kMaxArraySize);
    const Answer array = submit_array(submission, database, folder, submitted, tasks);
    if (array.job.empty()) break;
    jobs.push_back(array.job);
    submitted += tasks;
  }
  if (jobs.empty()) fail("sbatch refused the array job");
  say(fmt::format("submitted {} shards as job{} {}; their logs go to {}", submitted,
                  jobs.size() > 1 ? "s" : "", fmt::join(jobs, ", "), folder.native()));

  // Even after a task has failed, what it and the others have done is worth having.
  const Answer merge = sbatch({{"--job-name=twinvm-merge", log_option(folder, "merge.log")},
                               submission.sbatch_options,
                               submission.wait ? Words{"--wait"} : Words{},
                               {fmt::format("--dependency=afterany:{}", fmt::join(jobs, ":")),
                                write_script(folder / "merge.sh", kMergeScript), folder,
                                submission.twinvm, "campaign", "merge", "--db", database}});
  if (merge.job.empty())
    fail("sbatch refused the job that merges; use twinvm campaign merge later");
  if (submitted < submission.shards) {
    fail("sbatch refused the shards from {} on; once the others have ended, use fewer --shards",
         submitted);
  }
  if (merge.status != 0) fail("the shards were not merged; see the logs in {}", folder.native());
  if (!submission.wait)
    say(fmt::format("job {} will merge them into {}", merge.job, database.native()));
}

}  // namespace twinvm::campaign
