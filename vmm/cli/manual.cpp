// Two unlisted commands that describe the others: the manual page, and the shell's completions.

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "cli/commands.h"

namespace twinvm::cli {
namespace {

constexpr std::string_view kManualHead = R"(.TH TWINVM 1
.SH NAME
twinvm \- run a program or a Linux image so that no silently wrong byte leaves the machine
.SH SYNOPSIS
.B twinvm exec
[options] \-\- PROGRAM [ARG...]
.br
.B twinvm boot
[options] \-\-kernel FILE
.br
.B twinvm
COMMAND [options]
.SH DESCRIPTION
In reliable mode TwinVM runs two copies of a guest on two cores and compares them.
A fault in either is rolled back before any of its output leaves.
In performance mode one copy has all the cores.
The mode can be switched while the guest runs.
.SH COMMANDS
)";

constexpr std::string_view kManualTail = R"(.SH EXIT STATUS
A program's own, or 128 plus the signal that killed it.
A booted guest gives 0 on power-off and 1 on a panic.
TwinVM gives 122 if the guest has moved to a standby,
123 for a fault that could not be recovered, 125 for wrong usage or its own failure,
126 for a program that cannot be run, and 127 for one that was not found.
.SH EXAMPLES
.nf
twinvm exec \-\-fault\-rate 20 \-\- xz \-9 <in >out
/usr/share/twinvm/images/small small
twinvm boot \-\-kernel small/vmlinuz \-\-initrd small/initrd
.fi
.SH FILES
.TP
.I ~/.cache/twinvm
The nested host, Debian's packages for it, and unpacked kernels. It may be deleted.
.SH SEE ALSO
The full manual begins at
.IR /usr/share/doc/twinvm/README.md .
)";

std::string roff(std::string_view text) {
  std::string escaped;
  for (const char letter : text) escaped += letter == '-' ? "\\-" : std::string(1, letter);
  return escaped;
}

void print_sections(const Outline& parent, const std::string& path) {
  for (const Outline& command : parent.commands) {
    fmt::print(".SS {} {}\n{}.\n", path, command.name, roff(command.help));
    for (const auto& [name, value, help] : command.options) {
      fmt::print(".TP\n\\fB{}\\fR {}\n\\&{}\n", roff(name), roff(value), roff(help));
    }
    print_sections(command, path + " " + command.name);
  }
}

Arguments values_of(const std::string& kind) {
  if (kind == "MODE") return {"reliable", "performance"};
  if (kind == "HOST") return {"auto", "native", "nested"};
  if (kind == "ACTION") return {"report", "rollback", "reset", "dump"};
  return {};
}

/// What may follow these words, apart from files.
Arguments candidates(const Outline& root, std::span<const std::string> before, bool dashed) {
  const Outline* command = &root;
  for (const std::string& word : before) {
    if (word == "--") return {};
    const auto next = std::ranges::find(command->commands, word, &Outline::name);
    if (next != command->commands.end()) command = &*next;
  }
  Arguments words;
  if (command->name == "ctl") return before.size() == 2 ? ctl_verbs() : words;
  for (const Outline::Option& option : command->options) {
    if (!before.empty() && option.name == before.back() && !option.value.empty()) {
      return values_of(option.value);
    }
    if (dashed) words.push_back(option.name);
  }
  for (const Outline& next : command->commands) words.push_back(next.name);
  return words;
}

}  // namespace

void add_manual(CommandLine& line) {
  line.root().subcommand("manual", "").action([&line] {
    fmt::print("{}", kManualHead);
    print_sections(line.outline(), "twinvm");
    fmt::print("{}", kManualTail);
    return 0;
  });

  const auto words = std::make_shared<Arguments>();
  Command complete = line.root().subcommand("complete", "");
  complete.rest("WORDS", "Up to the one that is being typed", *words);
  complete.action([&line, words] {
    if (words->empty()) words->emplace_back();
    const std::string& typed = words->back();
    const auto before = std::span{*words}.first(words->size() - 1);
    for (const std::string& word : candidates(line.outline(), before, typed.starts_with('-'))) {
      if (word.starts_with(typed)) fmt::print("{}\n", word);
    }
    return 0;
  });
}

}  // namespace twinvm::cli
