#include "tools/campaign/store.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/overloaded.h"
#include "base/private_file.h"
#include "tools/campaign/schema.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

/// SQLite holds a value in memory whole, and none over a gigabyte.
constexpr std::size_t kPieceSize = 4 * kMiB;

std::vector<std::string_view> experiment_columns() {
  std::vector<std::string_view> names;
  for (const Cell& cell : cells_of({})) names.push_back(cell.name);
  return names;
}

const char* table_of(std::uint64_t number) {
  return number >= experiment::Candidate::kFirstNumber ? "object_samples" : "experiments";
}

/// Reads the columns of a statement one after another.
class Columns {
 public:
  explicit Columns(const Statement& statement) : statement_(statement) {}

  std::string text() { return printable(statement_.text(next_++)); }
  std::int64_t integer() { return statement_.integer(next_++); }

  template <class T>
  std::optional<T> optional() {
    const bool null = statement_.is_null(next_);
    const T value(integer());
    return null ? std::nullopt : std::optional{value};
  }

 private:
  const Statement& statement_;
  int next_ = 0;
};

Verdict parse_verdict(std::string_view name) {
  for (const Verdict verdict : kVerdicts) {
    if (name_of(verdict) == name) return verdict;
  }
  fail("the database has an experiment with the unknown outcome '{}'", name);
}

std::vector<unsigned> parse_bits(const std::string& text) {
  std::istringstream words{text};
  return {std::istream_iterator<unsigned>{words}, {}};
}

/// The reverse of `cells_of`.
Row read_row(Columns columns) {
  Row row;
  experiment::Result& result = row.result;
  row.mode = parse_mode(columns.text());
  result.number = columns.integer();
  row.golden = columns.integer();
  result.target = columns.text();
  result.at = Duration{columns.integer()};
  result.replica = columns.text();
  result.place = columns.text();
  result.bits = parse_bits(columns.text());
  result.address = columns.optional<VirtualAddress>();
  result.physical = columns.optional<PhysicalAddress>();
  result.data = {.region = columns.text(), .section = columns.text(), .symbol = columns.text()};
  result.instruction = VirtualAddress(columns.integer());
  result.code = {.region = columns.text(), .symbol = columns.text(), .source = columns.text()};
  result.verdict = parse_verdict(columns.text());
  result.detail = columns.text();
  row.output = columns.text();
  result.rejoined = columns.integer() != 0;
  result.detection = columns.optional<Duration>();
  result.recovery = columns.optional<Duration>();
  const auto process = columns.optional<std::int64_t>();
  const std::string program = columns.text();
  if (process) result.occupant = {*process, program};
  result.executed = columns.optional<std::uint64_t>();
  result.object = columns.text();
  result.element = columns.text();
  result.reader = {.symbol = columns.text(), .source = columns.text()};
  const auto* basis = std::ranges::find(experiment::kBasisNames, columns.text());
  if (basis != experiment::kBasisNames.end())
    result.basis = static_cast<experiment::Basis>(basis - experiment::kBasisNames.begin());
  result.weight = columns.optional<std::uint64_t>().value_or(1);
  return row;
}

}  // namespace

std::optional<Store> Store::find(const std::filesystem::path& path, Access access) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  if (!std::filesystem::is_regular_file(path)) fail("{} is not a regular file", path.native());
  Database database{path, access};
  if (!has_schema(database)) return std::nullopt;
  if (access == Access::write) close_to_everyone(path);
  return Store{std::move(database)};
}

Store Store::open(const std::filesystem::path& path, Access access) {
  if (std::optional<Store> store = find(path, access)) return std::move(*store);
  fail("{}: {}", path.native(),
       std::filesystem::exists(path) ? "it holds no campaign" : describe_errno(ENOENT));
}

Store Store::create(const std::filesystem::path& path, const Definition& definition,
                    const GoldenRun& golden, const state::Source& bytes) {
  Store store{Database{path, Access::write}};
  has_schema(store.database_);  // Refuses a file of another kind, which must stay as it is.
  close_to_everyone(path);
  {
    Transaction transaction{store.database_};
    if (has_schema(store.database_)) {
      store.require(definition);
    } else {
      create_schema(store.database_);
      for (const auto& [key, value] : fields_of(definition)) {
        store.database_.change("INSERT INTO campaign VALUES (?, ?)", key, value);
      }
      store.add_golden(golden, bytes);
      transaction.commit();
    }
  }
  return store;
}

Definition Store::definition() const {
  Fields fields;
  for (Statement rows = database_.query("SELECT key, value FROM campaign"); rows.step();) {
    fields[rows.text(0)] = rows.text(1);
  }
  return definition_from(fields);
}

void Store::require(const Definition& wanted) const {
  if (const auto how = difference(definition(), wanted)) {
    fail("{} holds another campaign: {}", path(), *how);
  }
}

std::vector<GoldenRun> Store::golden_runs() const {
  std::vector<GoldenRun> runs;
  Statement rows = database_.query(
      fmt::format("SELECT id, checksum, recorded, host, duration_ns, points, exit_status, {} FROM "
                  "golden_runs ORDER BY id",
                  select_list(database_, "golden_runs", {"instructions", "before_main"}))
          .c_str());
  Statement spaces = database_.prepare(
      fmt::format("SELECT target, bits, seconds, {} FROM spaces WHERE golden = ? ORDER BY rowid",
                  select_list(database_, "spaces", {"faults", "live"}))
          .c_str());
  while (rows.step()) {
    Columns columns{rows};
    runs.push_back({.id = columns.integer(),
                    .checksum = columns.text(),
                    .recorded = columns.text(),
                    .host = columns.text(),
                    .duration = Duration{columns.integer()},
                    .points = static_cast<std::uint64_t>(columns.integer()),
                    .exit_status = static_cast<int>(columns.integer()),
                    .coverage = {static_cast<std::uint64_t>(columns.integer()),
                                 static_cast<std::uint64_t>(columns.integer())}});
    for (spaces.bind(runs.back().id); spaces.step();) {
      runs.back().spaces.push_back({printable(spaces.text(0)), spaces.real(1), spaces.real(2),
                                    spaces.real(3), spaces.real(4)});
    }
  }
  if (runs.empty()) fail("{} is damaged: it has no golden run", path());
  return runs;
}

state::Source Store::golden_bytes(std::int64_t golden) const {
  // No statement stays open between pieces, where it would keep writers waiting.
  return [this, golden, next = 0, piece = Bytes{}, used = std::size_t{}](ByteSpan buffer) mutable {
    std::size_t filled = 0;
    while (filled < buffer.size()) {
      if (used == piece.size()) {
        Statement row = database_.query(
            "SELECT bytes FROM golden_pieces WHERE golden = ? AND piece = ?", golden, next++);
        if (!row.step()) break;
        piece = copy_of(row.blob(0));
        used = 0;
      }
      const std::size_t count = std::min(piece.size() - used, buffer.size() - filled);
      std::copy_n(piece.data() + used, count, buffer.data() + filled);
      used += count;
      filled += count;
    }
    return filled;
  };
}

std::int64_t Store::add_golden(const GoldenRun& golden, const state::Source& bytes) {
  const auto known =
      database_.integer("SELECT id FROM golden_runs WHERE checksum = ?", golden.checksum);
  if (known) return *known;
  migrate_schema(database_);
  database_.change(
      "INSERT INTO golden_runs VALUES (NULL, ?, coalesce(nullif(?, ''), datetime()), ?, ?, ?, ?, "
      "nullif(?, 0), ?)",
      golden.checksum, golden.recorded, golden.host, golden.duration.count(), golden.points,
      golden.exit_status, golden.coverage.instructions, golden.coverage.before_main);
  const std::int64_t id = database_.last_row();
  for (const experiment::Space& space : golden.spaces) {
    database_.change("INSERT INTO spaces VALUES (?, ?, ?, ?, nullif(?, 0), nullif(?, 0))", id,
                     printable(space.target), space.bits, space.seconds, space.faults, space.live);
  }
  Bytes piece(kPieceSize);
  for (std::size_t index = 0, size = bytes(piece); size > 0; ++index, size = bytes(piece)) {
    database_.change("INSERT INTO golden_pieces VALUES (?, ?, ?)", id, index,
                     ByteView{piece}.first(size));
  }
  return id;
}

std::uint64_t Store::add(std::span<const Row> rows) {
  if (rows.empty()) return 0;
  const std::vector<char> marks(cells_of({}).size(), '?');
  Transaction transaction{database_};
  migrate_schema(database_);
  Statement insert =
      database_.prepare(fmt::format("INSERT INTO {} ({}) VALUES ({}) ON CONFLICT DO NOTHING",
                                    table_of(rows[0].result.number),
                                    fmt::join(experiment_columns(), ", "), fmt::join(marks, ", "))
                            .c_str());
  std::uint64_t added = 0;
  for (const Row& row : rows) {
    insert.bind();
    for (int index = 0; const Cell& cell : cells_of(row)) {
      ++index;
      std::visit(Overloaded{[](std::monostate) {},
                            [&](VirtualAddress address) { insert.set(index, address.value); },
                            [&](const auto& value) { insert.set(index, value); }},
                 cell.value);
    }
    insert.step();
    added += database_.changes();
  }
  transaction.commit();
  return added;
}

void Store::each_row(Mode mode, const std::function<void(const Row&)>& visit, std::uint64_t first,
                     std::uint64_t end) const {
  const std::string columns = select_list(database_, table_of(first), experiment_columns());
  if (columns.empty()) return;
  const std::string sql =
      fmt::format("SELECT {} FROM {} WHERE mode = ? AND id >= ? AND id < ? ORDER BY id", columns,
                  table_of(first));
  for (Statement rows = database_.query(sql.c_str(), name_of(mode), first, end); rows.step();) {
    visit(read_row(Columns{rows}));
  }
}

std::optional<Row> Store::row(Mode mode, std::uint64_t number) const {
  std::optional<Row> found;
  each_row(
      mode, [&](const Row& row) { found = row; }, number, number + 1);
  return found;
}

Store::Merged Store::merge(const Store& other) {
  constexpr std::size_t kBatch = 1000;
  other.require(definition());
  if (definition().model.exhaustive &&
      other.golden_runs().front().checksum != golden_runs().front().checksum) {
    fail(
        "{} has another golden run, and the shards of an exhaustive campaign must share one by "
        "--golden",
        other.path());
  }
  Transaction transaction{database_};
  std::map<std::int64_t, std::int64_t> golden_ids;
  for (const GoldenRun& golden : other.golden_runs()) {
    golden_ids[golden.id] = add_golden(golden, other.golden_bytes(golden.id));
  }
  Merged merged;
  std::vector<Row> batch;
  const auto flush = [&] {
    const std::uint64_t added = add(batch);
    merged.added += added;
    merged.duplicates += batch.size() - added;
    batch.clear();
  };
  for (const Mode mode : kModes) {
    other.each_row(mode, [&](const Row& row) {
      if (!golden_ids.contains(row.golden)) fail("{} lacks a golden run", other.path());
      batch.emplace_back(row).golden = golden_ids.at(row.golden);
      if (batch.size() == kBatch) flush();
    });
  }
  flush();
  add(other.sources());
  // Candidates are numbered by the golden run that they were found in.
  if (const std::int64_t first = golden_runs().front().id;
      golden_ids.at(other.golden_runs().front().id) == first) {
    add(other.candidates());
    other.each_row(
        Mode::performance, [&](const Row& row) { batch.emplace_back(row).golden = first; },
        experiment::Candidate::kFirstNumber);
    add(batch);
  }
  transaction.commit();
  return merged;
}

}  // namespace twinvm::campaign
