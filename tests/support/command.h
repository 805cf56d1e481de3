#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/child.h"

namespace twinvm::test {

using Arguments = std::vector<std::string>;

/// A program to run: `run({.arguments = {"sort", "-r"}, .input = "a\nb\n"})`.
struct Command {
  Arguments arguments;
  std::string input;
  std::filesystem::path directory;
  std::map<std::string, std::string> environment;  ///< On top of the test's own.

  /// Makes stdin a slow pipe: `input_chunk` bytes at a time, with a pause after each.
  Duration input_pause{};
  std::size_t input_chunk = 4 * kKiB;

  /// One new controlling terminal is stdin, stdout and stderr. All output then arrives in `out`.
  bool terminal = false;

  /// A program that runs for longer is killed, and the test fails.
  Duration timeout = 120s;
};

struct Outcome {
  int status = 0;  ///< As a shell shows it: the exit code, or 128 plus the signal.
  std::string out;
  std::string err;

  bool operator==(const Outcome&) const = default;
};

/// Long output is cut short.
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

/// Runs a command to its end. Its stdin ends after the input.
Outcome run(const Command& command);

/// A command that a test talks to. Its stdin stays open, and bytes move while the test is in
/// `await`, `await_error`, `wait` or `finish`. It is killed if it outlives this object.
class Running {
 public:
  explicit Running(const Command& command);

  void send(std::string_view text);
  [[nodiscard]] bool flush();  ///< Waits until all that was sent is in the pipe.
  void close_input();          ///< Once all that was sent has been delivered.
  void close_output();         ///< As a reader that goes away does.

  /// Waits for `text` in stdout or stderr, past the previous match. False if the output ended or
  /// the time ran out first.
  [[nodiscard]] bool await(std::string_view text) { return await(out_, text); }
  [[nodiscard]] bool await_error(std::string_view text) { return await(err_, text); }

  Outcome wait();
  Outcome finish();  ///< Closes the input, then waits.

  const std::string& out() const { return out_.text; }
  const std::string& err() const { return err_.text; }
  pid_t pid() const { return child_->pid(); }
  void signal(int number) const { child_->signal(number); }

  /// The master side, for a command with a terminal.
  int terminal() const { return out_.fd.get(); }

 private:
  struct Output {
    Fd fd;
    std::string text;
    std::size_t matched = 0;

    void read();
  };

  bool await(Output& output, std::string_view text);
  bool pump();
  void write();

  Command command_;
  Instant deadline_;
  Fd in_;
  std::size_t sent_ = 0;
  Instant next_write_;
  bool closing_ = false;
  Output out_;
  Output err_;
  std::optional<Child> child_;
};

}  // namespace twinvm::test
