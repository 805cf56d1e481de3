#pragma once

// The nested host is Debian's kernel, with its stock KVM, on an AMD processor that QEMU emulates. A
// command runs there as it would here: with this process's files, descriptors and signals.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace twinvm::nested {

bool inside();

/// Whether this is the command of a job that has `lone_guest` set.
bool runs_lone_guest();

/// The memory that the nested host has unless more is asked for.
constexpr std::uint64_t kDefaultMemory = 4 * kGiB;

/// A command for the nested host.
struct Job {
  std::vector<std::string> arguments;

  /// Descriptors that stay out here, for the command to claim by name with `handed_over`. It gets a
  /// socket of the same nature: listening, a stream, or datagrams (for a tap device too).
  std::map<std::string, Fd> handover;

  std::uint64_t memory = kDefaultMemory;

  /// The command only runs a guest, so any process that the guest deals with is outside. Files are
  /// then not cached inside, and cannot be mapped as shared there.
  bool lone_guest = false;

  /// For some of those listeners: which of their clients are carried in. Inside, all look alike.
  std::map<std::string, std::function<bool(const Fd&)>> admits;
};

/// Runs a job to its end and returns its status as a shell shows it. Meanwhile it takes over this
/// process's stdin, stdout and signals, which every other thread must have blocked.
int run(const Job& job);

/// The same, with this program's own command line for the job's arguments.
int relaunch(Job job = {});

/// Claims what the process outside handed over. Empty if it did not, or outside the nested host.
Fd handed_over(std::string_view name);

/// The hidden subcommand `nested-agent`: serves a job from inside the nested host.
[[noreturn]] void agent();

}  // namespace twinvm::nested
