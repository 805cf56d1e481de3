#include "tools/campaign/sqlite.h"

#include <sqlite3.h>

#include <fstream>

#include "base/clock.h"
#include "base/error.h"
#include "base/private_file.h"

namespace twinvm::campaign {
namespace {

/// Another writer may be storing a golden run of gigabytes.
constexpr std::chrono::milliseconds kLongestWaitForLock = 10min;

[[noreturn]] void fail_sqlite(sqlite3* database, const std::string& path) {
  const int code = sqlite3_errcode(database);
  if (code == SQLITE_NOTADB) fail("{} is not a campaign database", path);
  if (code == SQLITE_CANTOPEN && sqlite3_system_errno(database) != 0) {
    fail("{}: {}", path, describe_errno(sqlite3_system_errno(database)));
  }
  fail("{}: {}", path, sqlite3_errmsg(database));
}

}  // namespace

void Statement::Finalise::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

void Statement::check(int code) const {
  if (code != SQLITE_OK) fail_sqlite(sqlite3_db_handle(statement_.get()), path_);
}

void Statement::rewind() {
  sqlite3_reset(statement_.get());
  sqlite3_clear_bindings(statement_.get());
}

void Statement::set_integer(int index, std::int64_t value) {
  check(sqlite3_bind_int64(statement_.get(), index, value));
}

void Statement::set(int index, double value) {
  check(sqlite3_bind_double(statement_.get(), index, value));
}

// To SQLite, an empty value at a null pointer would be NULL.
void Statement::set(int index, std::string_view text) {
  check(sqlite3_bind_text64(statement_.get(), index, text.empty() ? "" : text.data(), text.size(),
                            SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::set(int index, ByteView bytes) {
  check(bytes.empty() ? sqlite3_bind_zeroblob(statement_.get(), index, 0)
                      : sqlite3_bind_blob64(statement_.get(), index, bytes.data(), bytes.size(),
                                            SQLITE_TRANSIENT));
}

bool Statement::step() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) check(code);
  return code == SQLITE_ROW;
}

bool Statement::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

std::int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Statement::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string Statement::text(int column) const { return std::string{text_of(blob(column))}; }

ByteView Statement::blob(int column) const {
  const void* start = sqlite3_column_blob(statement_.get(), column);
  return {static_cast<const std::uint8_t*>(start),
          static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Close::operator()(sqlite3* database) const { sqlite3_close_v2(database); }

Database::Database(const std::filesystem::path& path, Access access) : path_(path) {
  // SQLite would make it readable for all. It gives a journal the mode of its database.
  if (access == Access::write && !std::filesystem::exists(path)) create_private(path, 0);
  // A reader too must be able to take back what a killed writer left half done. SQLite falls back
  // to reading if the file is protected. An absolute path is never taken for a URI or ":memory:".
  sqlite3* database = nullptr;
  const int code = sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &database,
                                   SQLITE_OPEN_READWRITE, nullptr);
  database_.reset(database);
  if (code != SQLITE_OK) fail_sqlite(database, path_);
  sqlite3_busy_timeout(database, static_cast<int>(kLongestWaitForLock.count()));
  script("PRAGMA trusted_schema = OFF");
  if (access == Access::read) script("PRAGMA query_only = ON");
}

void Database::script(const std::string& sql) const {
  if (sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    fail_sqlite(database_.get(), path_);
  }
}

Statement Database::prepare(const char* sql) const {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    fail_sqlite(database_.get(), path_);
  }
  return {statement, path_};
}

std::int64_t Database::changes() const { return sqlite3_changes(database_.get()); }

std::int64_t Database::last_row() const { return sqlite3_last_insert_rowid(database_.get()); }

bool is_database(const std::filesystem::path& path) {
  constexpr std::string_view kMagic = "SQLite format 3";
  if (!std::filesystem::is_regular_file(path)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream{path}.read(start.data(), std::ssize(start));
  return start == kMagic;
}

Transaction::Transaction(Database& database)
    : database_(database), open_(sqlite3_get_autocommit(database.database_.get()) != 0) {
  if (open_) database_.script("BEGIN IMMEDIATE");
}

Transaction::~Transaction() {
  if (open_) sqlite3_exec(database_.database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  if (open_) database_.script("COMMIT");
  open_ = false;
}

}  // namespace twinvm::campaign
