#include "tools/campaign/schema.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include <set>
#include <span>
#include "base/error.h"

namespace twinvm::campaign {
namespace {

constexpr std::int64_t kApplicationId = 0x5477'564d;  // "TwVM"

/// A later version must still read the earlier ones, of which tests/data/campaign has samples.
constexpr std::int64_t kSchemaVersion = 3;

/// docs/campaign-database.md explains it.
constexpr const char* kSchema = R"(
CREATE TABLE campaign (
  key   TEXT PRIMARY KEY,
  value TEXT NOT NULL  -- JSON
);
CREATE TABLE golden_runs (
  id          INTEGER PRIMARY KEY,
  checksum    TEXT NOT NULL UNIQUE,
  recorded    TEXT NOT NULL,  -- UTC
  host        TEXT NOT NULL,
  duration_ns INTEGER NOT NULL,
  points      INTEGER NOT NULL,
  exit_status INTEGER NOT NULL
);
CREATE TABLE golden_pieces (
  golden INTEGER NOT NULL REFERENCES golden_runs,
  piece  INTEGER NOT NULL,
  bytes  BLOB NOT NULL,
  PRIMARY KEY (golden, piece)
);
CREATE TABLE spaces (  -- of one replica
  golden  INTEGER NOT NULL REFERENCES golden_runs,
  target  TEXT NOT NULL,
  bits    REAL NOT NULL,
  seconds REAL NOT NULL,
  PRIMARY KEY (golden, target)
);
)";

/// Of `experiments` and `object_samples`: those of `cells_of`, up to the ones that were added.
constexpr const char* kExperimentColumns = R"(
  mode         TEXT NOT NULL,
  id           INTEGER NOT NULL,
  golden       INTEGER NOT NULL REFERENCES golden_runs,
  target       TEXT NOT NULL,
  at_ns        INTEGER NOT NULL,
  replica      TEXT,
  place        TEXT,
  bits         TEXT,
  address      INTEGER,
  physical     INTEGER,
  region       TEXT,
  section      TEXT,
  symbol       TEXT,
  instruction  INTEGER NOT NULL,
  module       TEXT,
  function     TEXT,
  source       TEXT,
  outcome      TEXT NOT NULL,
  detail       TEXT,
  output       TEXT,
  rejoined     INTEGER NOT NULL,
  detection_ns INTEGER,
  recovery_ns  INTEGER,
  PRIMARY KEY (mode, id)
)";

/// What a database of format 1 lacks. A new one gets these in the same way.
constexpr const char* kAddedTables = R"(
CREATE TABLE IF NOT EXISTS objects (
  id     INTEGER PRIMARY KEY,
  name   TEXT NOT NULL,
  kind   TEXT NOT NULL,
  source TEXT NOT NULL,
  bytes  INTEGER NOT NULL,
  live   REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS sources (
  path TEXT PRIMARY KEY,
  text BLOB NOT NULL
);
)";
constexpr std::array kAddedToExperiments{"process INTEGER",
                                         "program TEXT",
                                         "executed INTEGER",
                                         "object TEXT",
                                         "element TEXT",
                                         "used_by TEXT",
                                         "used_at TEXT",
                                         "basis TEXT DEFAULT 'run'",
                                         "weight INTEGER DEFAULT 1"};
constexpr std::array kAddedToGoldenRuns{"instructions INTEGER", "before_main INTEGER"};
constexpr std::array kAddedToSpaces{"faults REAL", "live REAL"};

std::set<std::string, std::less<>> columns_of(const Database& database, std::string_view table) {
  std::set<std::string, std::less<>> names;
  for (Statement rows = database.query("SELECT name FROM pragma_table_info(?)", table);
       rows.step();)
    names.insert(rows.text(0));
  return names;
}

void add_columns(Database& database, const char* table, std::span<const char* const> columns) {
  const auto present = columns_of(database, table);
  for (const std::string_view column : columns) {
    if (!present.contains(column.substr(0, column.find(' '))))
      database.script(fmt::format("ALTER TABLE {} ADD COLUMN {}", table, column));
  }
}

}  // namespace

bool has_schema(const Database& database) {
  // One statement, because another process may be creating it just now.
  Statement marks = database.query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_application_id, pragma_user_version");
  marks.step();
  const std::int64_t application = marks.integer(0);
  const std::int64_t version = marks.integer(1);
  // SQLite takes a file of one byte for an empty one.
  std::error_code ignored;
  const bool stray_byte = std::filesystem::file_size(database.path(), ignored) == 1;
  if (application == 0 && version == 0 && marks.integer(2) == 0 && !stray_byte) return false;
  if (application != kApplicationId) fail("{} is not a campaign database", database.path());
  if (version > kSchemaVersion) {
    fail("{} was made by a newer TwinVM: it has format {}, and this one reads up to {}",
         database.path(), version, kSchemaVersion);
  }
  return true;
}

void create_schema(Database& database) {
  database.script(fmt::format("PRAGMA application_id = {}; {}", kApplicationId, kSchema));
  migrate_schema(database);
}

std::string select_list(const Database& database, const char* table,
                        const std::vector<std::string_view>& columns) {
  const auto present = columns_of(database, table);
  std::vector<std::string_view> names = columns;
  std::ranges::replace_if(
      names, [&](std::string_view name) { return !present.contains(name); }, "NULL");
  return present.empty() ? "" : fmt::format("{}", fmt::join(names, ", "));
}

void migrate_schema(Database& database) {
  if (database.integer("SELECT user_version FROM pragma_user_version") == kSchemaVersion) return;
  for (const char* table : {"experiments", "object_samples"}) {
    database.script(fmt::format("CREATE TABLE IF NOT EXISTS {} ({})", table, kExperimentColumns));
    add_columns(database, table, kAddedToExperiments);
  }
  add_columns(database, "golden_runs", kAddedToGoldenRuns);
  add_columns(database, "spaces", kAddedToSpaces);
  database.script(fmt::format("{} PRAGMA user_version = {}", kAddedTables, kSchemaVersion));
}

}  // namespace twinvm::campaign
