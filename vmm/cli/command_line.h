#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace twinvm::cli {

using Arguments = std::vector<std::string>;

class CommandLine;

/// Declares one command. This is all of CLI11 that commands need, which keeps that large header in
/// one file, and gives every error the same form.
class Command {
 public:
  using Action = std::function<int()>;

  /// One without help is not listed.
  Command subcommand(const std::string& name, const std::string& help);

  /// An option with a value, such as ("--mode", "MODE"). `take` may throw an Error to refuse it.
  void option(const std::string& name, const std::string& value, const std::string& help,
              std::function<void(const std::string&)> take);
  void option(const std::string& name, const std::string& value, const std::string& help,
              std::string& text);
  /// The same, any number of times.
  void option(const std::string& name, const std::string& value, const std::string& help,
              Arguments& texts);
  void flag(const std::string& name, const std::string& help, bool& set);

  /// An option whose value may be left out, and is then empty.
  void flag_or_option(const std::string& name, const std::string& value, const std::string& help,
                      std::optional<std::string>& text);
  /// The words from the first that is not an option on, whatever they look like.
  void rest(const std::string& name, const std::string& help, Arguments& words);

  /// What to do if this command is chosen. It returns the exit status, and it keeps alive whatever
  /// the options above write to.
  void action(Action action);

 private:
  friend class CommandLine;
  Command(CLI::App& app, CommandLine& line) : app_(&app), line_(&line) {}

  CLI::App* app_;
  CommandLine* line_;
};

/// What a command offers, for the manual page and for completion.
struct Outline {
  struct Option {
    std::string name;   ///< Without dashes, it is an operand.
    std::string value;  ///< Empty for a flag.
    std::string help;
  };

  std::string name;
  std::string help;
  std::vector<Option> options;
  std::vector<Outline> commands;
};

class CommandLine {
 public:
  CommandLine();
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  Command root() { return {*app_, *this}; }

  Outline outline() const;

  /// Runs the chosen command. Throws an Error for wrong usage.
  int run(Arguments arguments);

 private:
  friend class Command;
  void take_rest(Arguments& arguments);

  std::unique_ptr<CLI::App> app_;
  std::map<const CLI::App*, Arguments*> rests_;
  Command::Action chosen_;
};

}  // namespace twinvm::cli
