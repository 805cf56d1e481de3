#pragma once

#include <gtest/gtest.h>

#include <map>

#include "support/product.h"
#include "support/report.h"
#include "support/scratch.h"

namespace twinvm::test {

/// Each entry below a folder, with its mode and a digest of its contents.
std::map<std::string, std::string> tree_of(const std::filesystem::path& folder);

/// Runs guest/tests/long_job with a checkpoint directory, and judges it by its native run.
class JobTest : public testing::Test {
 protected:
  JobTest();

  /// `twinvm WORDS` in the job's folder, with a shell's redirections.
  Command twinvm(const Arguments& words, const std::string& redirections = "") const;
  Command job(const Arguments& options, const std::string& redirections = "") const;
  Command resume(const Arguments& options = {}, const std::string& redirections = "") const;
  Outcome ctl(const Arguments& words) const;

  static void kill(Running& running);

  /// Puts the job's folder back as it was at first.
  void start_over() const;

  /// Waits until the job has logged so many rounds.
  void await_round(unsigned round) const;

  /// Runs the job with checkpoints only on request, takes `count`, and kills it some rounds later.
  void save_and_kill(Arguments options, const std::string& redirections = ">out",
                     unsigned count = 2) const;

  /// Compares the folder with that of a native run whose output went to "out".
  testing::AssertionResult ended_as_native() const;
  std::string native_output() const;

  std::vector<std::filesystem::path> checkpoints() const;
  std::string saves() const { return scratch_ / "saves"; }
  std::string in_work(std::string_view name) const { return work_.path() / name; }
  Report report() const { return Report{scratch_ / "report"}; }

  Scratch scratch_;
  Scratch work_;
  unsigned rounds_ = 90;
  Duration pause_ = 2ms;

 private:
  const Scratch& native() const;

  mutable std::optional<Scratch> native_;
};

class JobModeTest : public JobTest, public testing::WithParamInterface<std::string> {};

inline std::string other_mode(const std::string& mode) {
  return mode == "reliable" ? "performance" : "reliable";
}

}  // namespace twinvm::test
