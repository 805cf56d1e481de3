#include "campaign/slurm.h"

#include <fcntl.h>

#include "base/child.h"
#include "base/error.h"

namespace twinvm::campaign {
namespace {

using Words = std::vector<std::string>;

// The scripts never change. Paths and the user's words reach them as arguments.

constexpr std::string_view kShardScript = R"(#!/bin/sh
folder=$1 shards=$2
shift 2
exec "$@" --db "$folder/$SLURM_ARRAY_TASK_ID.db" --shard "$SLURM_ARRAY_TASK_ID/$shards"
)";

constexpr std::string_view kMergeScript = R"(#!/bin/sh
folder=$1
shift
exec "$@" "$folder"/*.db
)";

std::string write_script(const std::filesystem::path& path, std::string_view text) {
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes_of_text(text),
            path.native());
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
  std::filesystem::create_directory(folder);

  const Answer array = sbatch(
      {{"--job-name=twinvm", fmt::format("--array=0-{}", submission.shards - 1),
        fmt::format("--cpus-per-task={}", submission.cores), log_option(folder, "%a.log")},
       submission.sbatch_options,
       {write_script(folder / "shard.sh", kShardScript), folder, std::to_string(submission.shards),
        submission.twinvm, "campaign", "run", "--golden", database},
       submission.run_options});
  if (array.job.empty()) fail("sbatch refused the array job");
  say(fmt::format("submitted {} shards as job {}; their logs go to {}", submission.shards,
                  array.job, folder.native()));

  // Even after a task has failed, what it and the others have done is worth having.
  const Answer merge = sbatch(
      {{"--job-name=twinvm-merge", log_option(folder, "merge.log")},
       submission.sbatch_options,
       submission.wait ? Words{"--wait"} : Words{},
       {"--dependency=afterany:" + array.job, write_script(folder / "merge.sh", kMergeScript),
        folder, submission.twinvm, "campaign", "merge", "--db", database}});
  if (merge.job.empty())
    fail("sbatch refused the job that merges; use twinvm campaign merge later");
  if (merge.status != 0) fail("the shards were not merged; see the logs in {}", folder.native());
  if (!submission.wait)
    say(fmt::format("job {} will merge them into {}", merge.job, database.native()));
}

}  // namespace twinvm::campaign
