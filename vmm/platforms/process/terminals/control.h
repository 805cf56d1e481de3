#pragma once

// What is the same for the guest's own terminals and for the host's: names, modes and job control.

#include <termios.h>

#include "platforms/process/files/description.h"

namespace twinvm::process {

/// The guest's own terminal that a path names, if it names one. Throws a Refusal for /dev/tty in a
/// process that has none.
std::optional<TerminalEnd> terminal_at(Call& call, std::string_view path);
std::string name_of_terminal(TerminalEnd end);
/// Its device and its foreground group, as /proc shows them.
std::pair<std::int64_t, int> controlling_terminal_of(Process& process);

/// Nothing for what is no terminal.
std::optional<termios> modes_of(Call& call, const Description& description);
bool is_master(Call& call, const Description& terminal);

/// If the caller is in the background of this terminal, its group gets the signal, and the call
/// gets this result for now.
std::optional<Result> await_foreground(Call& call, const Description& description, int signal);
std::optional<Result> await_foreground_to_write(Call& call, const Description& description);

/// Serves an ioctl, unless it is one for the host.
std::optional<Result> control_terminal(Call& call, const Description& description,
                                       std::uint32_t number);

}  // namespace twinvm::process
