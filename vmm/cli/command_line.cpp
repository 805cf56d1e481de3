#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.h"

namespace twinvm::cli {
namespace {

/// The innermost command that the arguments named.
std::pair<CLI::App*, std::string> chosen_command(CLI::App& root) {
  std::pair chosen{&root, root.get_name()};
  while (!chosen.first->get_subcommands().empty()) {
    chosen.first = chosen.first->get_subcommands().front();
    chosen.second += " " + chosen.first->get_name();
  }
  return chosen;
}

Outline outline_of(const CLI::App& app) {
  Outline outline{app.get_name(), app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    const bool flag = option->get_items_expected_min() == 0;
    outline.options.push_back(
        {option->get_name(), flag ? "" : option->get_type_name(), option->get_description()});
  }
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) outline.commands.push_back(outline_of(*command));
  }
  return outline;
}

}  // namespace

Command Command::subcommand(const std::string& name, const std::string& help) {
  app_->require_subcommand(0, 1);
  CLI::App& added = *app_->add_subcommand(name, help);
  if (help.empty()) added.group("");
  return {added, *line_};
}

void Command::option(const std::string& name, const std::string& value, const std::string& help,
                     std::function<void(const std::string&)> take) {
  const auto named = [name, take = std::move(take)](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      fail("{}: {}", name, error.what());
    }
  };
  app_->add_option_function<std::string>(name, named, help)->type_name(value)->take_last();
}

void Command::option(const std::string& name, const std::string& value, const std::string& help,
                     std::string& text) {
  option(name, value, help, [&text](const std::string& given) { text = given; });
}

void Command::option(const std::string& name, const std::string& value, const std::string& help,
                     Arguments& texts) {
  app_->add_option(name, texts, help)->type_name(value)->allow_extra_args(false);
}

void Command::flag(const std::string& name, const std::string& help, bool& set) {
  app_->add_flag(name, set, help);
}

void Command::flag_or_option(const std::string& name, const std::string& value,
                             const std::string& help, std::optional<std::string>& text) {
  app_->add_option_function<std::string>(
          name, [&text](const std::string& given) { text = given; }, help)
      ->type_name("[" + value + "]")
      ->expected(0, 1);
}

void Command::rest(const std::string& name, const std::string& help, Arguments& words) {
  app_->add_option(name, help)->type_name("...");
  line_->rests_[app_] = &words;
}

void Command::action(Action action) {
  app_->final_callback([line = line_, action = std::move(action)] {
    if (!line->chosen_) line->chosen_ = action;
  });
}

CommandLine::CommandLine()
    : app_(std::make_unique<CLI::App>(
          "Runs a program or a Linux image so that no silently wrong byte leaves the machine.",
          "twinvm")) {
  app_->set_version_flag("--version", "twinvm " TWINVM_VERSION);
}

CommandLine::~CommandLine() = default;

Outline CommandLine::outline() const { return outline_of(*app_); }

// CLI11 would read options in a guest's arguments, and split one such as "[a,b]".
void CommandLine::take_rest(Arguments& arguments) {
  const CLI::App* app = app_.get();
  for (auto word = arguments.begin(); word < arguments.end(); ++word) {
    const bool separator = *word == "--";
    if (!separator && word->starts_with('-')) {
      const CLI::Option* option = app->get_option_no_throw(*word);
      if (option != nullptr && option->get_items_expected_min() > 0) ++word;
      if (word == arguments.end()) return;
    } else if (const auto rest = rests_.find(app); rest != rests_.end()) {
      rest->second->assign(separator ? word + 1 : word, arguments.end());
      arguments.erase(word, arguments.end());
      return;
    } else {
      const auto named = app->get_subcommands([&](auto* sub) { return sub->check_name(*word); });
      if (named.empty()) return;
      app = named.front();
    }
  }
}

int CommandLine::run(Arguments arguments) {
  take_rest(arguments);
  try {
    std::ranges::reverse(arguments);
    app_->parse(std::move(arguments));
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::ParseError& error) {
    fail("{}; see '{} --help'", error.what(), chosen_command(*app_).second);
  }
  if (!chosen_) fail("a command is missing; see '{} --help'", chosen_command(*app_).second);
  return chosen_();
}

}  // namespace twinvm::cli
