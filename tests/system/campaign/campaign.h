#pragma once

#include <gmock/gmock.h>

#include "support/product.h"
#include "support/report.h"
#include "support/scratch.h"

namespace twinvm::test {

/// Runs `twinvm campaign` in a scratch folder, where a database is just a name.
class CampaignTest : public testing::Test {
 protected:
  /// The words of `line`, which has no quoting, and then `more`.
  Command campaign(std::string_view line, const Arguments& more = {}) const;

  /// `campaign run LINE` on guest/tests/known_answers.
  Command on_known_answers(std::string_view line, const Arguments& more = {}) const;

  static testing::AssertionResult succeeds(const Command& command);

  Report report(const std::string& database) const;

  /// What the sqlite3 program prints.
  std::string sql(const std::string& database, const std::string& query) const;

  /// Every experiment, without what is measured.
  std::string results(const std::string& database) const;

  /// Runs a campaign with pruning and without, and expects the same outcome of each experiment.
  /// Returns how many of those were inferred.
  int check_pruning(const std::string& line, const Arguments& program) const;

  Scratch scratch_;
};

}  // namespace twinvm::test
