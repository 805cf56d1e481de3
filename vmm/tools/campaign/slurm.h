#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace twinvm::campaign {

/// A campaign as a Slurm array job with a task for each shard, and a job that merges them.
struct Submission {
  /// Has the golden run, and gets the results. The shards and their logs go to a folder beside it.
  std::filesystem::path database;
  std::filesystem::path twinvm;
  std::vector<std::string> run_options;     ///< For `campaign run` in each task.
  std::vector<std::string> sbatch_options;  ///< For both jobs.
  unsigned shards = 0;
  unsigned cores = 1;  ///< Of each task.
  bool wait = false;   ///< Until the merge has ended.
};

/// Throws an Error if this host has no Slurm to submit to.
void require_sbatch();

/// Throws an Error if sbatch refuses a job, or if the merge that was waited for fails.
void submit(const Submission& submission);

}  // namespace twinvm::campaign
