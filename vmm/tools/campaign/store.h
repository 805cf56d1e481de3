#pragma once

#include <functional>
#include <span>

#include "tools/campaign/definition.h"
#include "tools/campaign/row.h"
#include "tools/campaign/sqlite.h"
#include "tools/experiment/sampler.h"

namespace twinvm::campaign {

/// What is known of a golden run without loading it.
struct GoldenRun {
  std::int64_t id = 0;  ///< Within its database.
  std::string checksum;
  std::string recorded;
  std::string host;
  Duration duration{};
  std::uint64_t points = 0;
  int exit_status = 0;
  std::vector<experiment::Space> spaces;
  experiment::Coverage coverage;
};

/// A campaign's database. Any number of processes may use one at a time, and each may be killed at
/// any moment. It is for one thread.
class Store {
 public:
  using Access = Database::Access;

  /// Nothing if the file is missing or empty. Throws an Error for a file of any other kind, and
  /// leaves it as it is.
  static std::optional<Store> find(const std::filesystem::path& path, Access access);
  static Store open(const std::filesystem::path& path, Access access = Access::read);

  /// Makes a database with its first golden run. If it is there already, as when another process
  /// was quicker, it keeps the golden run that it has, and must be of the same campaign.
  static Store create(const std::filesystem::path& path, const Definition& definition,
                      const GoldenRun& golden, const state::Source& bytes);

  const std::string& path() const { return database_.path(); }
  Definition definition() const;

  /// Throws an Error that says how this campaign differs, if it does.
  void require(const Definition& wanted) const;

  /// New experiments start from the first. Any others came with a merge.
  std::vector<GoldenRun> golden_runs() const;
  state::Source golden_bytes(std::int64_t golden) const;

  /// An experiment that is there already stays as it is. Returns how many were new. They are
  /// all samples of candidates, or none is.
  std::uint64_t add(std::span<const Row> rows);

  /// Those with numbers from `first` up to `end`, in order. The samples of candidates are apart
  /// from the others, and come only if `first` is among their numbers.
  void each_row(Mode mode, const std::function<void(const Row&)>& visit, std::uint64_t first = 0,
                std::uint64_t end = INT64_MAX) const;
  std::optional<Row> row(Mode mode, std::uint64_t number) const;

  /// Those of the first golden run, once they have been looked for.
  std::vector<experiment::Candidate> candidates() const;
  void add(std::span<const experiment::Candidate> candidates);
  /// The text of the program's source files, by their printable paths.
  using Sources = std::map<std::string, std::string>;
  Sources sources() const;
  void add(const Sources& sources);

  struct Merged {
    std::uint64_t added = 0;
    std::uint64_t duplicates = 0;
  };

  /// Takes all of another database of the same campaign, or nothing.
  Merged merge(const Store& other);

 private:
  explicit Store(Database database) : database_(std::move(database)) {}

  std::int64_t add_golden(const GoldenRun& golden, const state::Source& bytes);

  Database database_;
};

/// The order in which modes are run and shown.
constexpr std::array kModes{Mode::performance, Mode::reliable};

}  // namespace twinvm::campaign
