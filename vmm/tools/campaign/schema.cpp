#include "tools/campaign/schema.h"

#include "base/error.h"

namespace twinvm::campaign {
namespace {

constexpr std::int64_t kApplicationId = 0x5477'564d;  // "TwVM"

/// A later version must still read the earlier ones, of which tests/data/campaign has samples.
constexpr std::int64_t kSchemaVersion = 2;

/// docs/campaigns.md explains it. The columns of `experiments` are those of `cells_of`, in order.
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
CREATE TABLE experiments (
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
  process      INTEGER,
  program      TEXT,
  PRIMARY KEY (mode, id)
);
)";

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
  database.script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; {}",
                              kApplicationId, kSchemaVersion, kSchema));
}

bool names_processes(const Database& database) {
  return database.integer("SELECT user_version FROM pragma_user_version") > 1;
}

void migrate_schema(Database& database) {
  if (names_processes(database)) return;
  database.script(
      "ALTER TABLE experiments ADD COLUMN process INTEGER;"
      "ALTER TABLE experiments ADD COLUMN program TEXT; PRAGMA user_version = 2");
}

}  // namespace twinvm::campaign
