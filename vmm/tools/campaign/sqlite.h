#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"

struct sqlite3;
struct sqlite3_stmt;

namespace twinvm::campaign {

/// A prepared statement. Values reach SQL only through `bind`, so they stay values.
class Statement {
 public:
  /// Starts over, with these values for the statement's parameters.
  template <class... Values>
  Statement& bind(const Values&... values) {
    rewind();
    [[maybe_unused]] int index = 0;
    (set(++index, values), ...);
    return *this;
  }

  /// One parameter, counted from 1. Those that are not set are NULL.
  void set(int index, std::integral auto value) {
    set_integer(index, static_cast<std::int64_t>(value));
  }
  void set(int index, double value);
  void set(int index, std::string_view text);
  void set(int index, ByteView bytes);

  /// Goes to the next row. False at the end.
  bool step();

  bool is_null(int column) const;
  std::int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;
  ByteView blob(int column) const;  ///< Good until the next step.

 private:
  friend class Database;
  struct Finalise {
    void operator()(sqlite3_stmt* statement) const;
  };

  Statement(sqlite3_stmt* statement, std::string path)
      : statement_(statement), path_(std::move(path)) {}

  void rewind();
  void check(int code) const;
  void set_integer(int index, std::int64_t value);

  std::unique_ptr<sqlite3_stmt, Finalise> statement_;
  std::string path_;
};

/// An open SQLite file. Every failure is an Error that names it.
class Database {
 public:
  enum class Access { read, write };

  /// For writing, a missing file is made.
  Database(const std::filesystem::path& path, Access access);

  const std::string& path() const { return path_; }

  /// Runs any number of statements that have no parameters.
  void script(const std::string& sql) const;

  template <class... Values>
  Statement query(const char* sql, const Values&... values) const {
    Statement statement = prepare(sql);
    statement.bind(values...);
    return statement;
  }

  template <class... Values>
  void change(const char* sql, const Values&... values) {
    query(sql, values...).step();
  }

  /// The first column of the first row.
  template <class... Values>
  std::optional<std::int64_t> integer(const char* sql, const Values&... values) const {
    Statement statement = query(sql, values...);
    if (!statement.step() || statement.is_null(0)) return std::nullopt;
    return statement.integer(0);
  }

  Statement prepare(const char* sql) const;
  std::int64_t changes() const;
  std::int64_t last_row() const;

 private:
  friend class Transaction;
  struct Close {
    void operator()(sqlite3* database) const;
  };

  std::string path_;
  std::unique_ptr<sqlite3, Close> database_;
};

/// Whether there is an SQLite file of any kind at this path.
bool is_database(const std::filesystem::path& path);

/// Holds the right to write. What is not committed is taken back. Transactions may nest.
class Transaction {
 public:
  explicit Transaction(Database& database);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  Database& database_;
  bool open_;  ///< False in a nested one, which leaves the outcome to the outermost.
};

}  // namespace twinvm::campaign
