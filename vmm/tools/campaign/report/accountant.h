#pragma once

#include <map>
#include <set>
#include <string>

#include "tools/campaign/report/summary.h"

namespace twinvm::campaign {

/// Sums up the rows of one variant as they pass.
class Accountant {
 public:
  explicit Accountant(Variant& variant) : variant_(variant) {}

  void take(const Row& row);
  /// Returns the share of an exhaustive campaign's faults that its rows do not cover yet.
  double finish();

 private:
  using ByTarget = std::map<std::string, Tally>;
  /// The groups of one breakdown, and the targets that can add to them.
  struct Ledger {
    std::map<std::string, ByTarget> groups;
    std::set<std::string> targets;
  };

  void enter(std::string_view by, const std::string& group, const experiment::Result& result);
  void take_code(const experiment::Result& result);
  void take_memory(const experiment::Result& result);
  void take_register(const experiment::Result& result);
  Stratum stratum_of(const experiment::Space& first);
  Breakdown breakdown_of(std::string_view by);

  Variant& variant_;
  std::uint64_t rows_ = 0;
  Tally examples_;
  std::map<std::pair<std::int64_t, std::string>, std::uint64_t> drawn_;
  ByTarget targets_;
  std::map<std::string_view, Ledger> ledgers_;
  Thinned<std::pair<std::string, Hit>> hits_;
};

}  // namespace twinvm::campaign
