#pragma once

// Process groups and sessions, stopping and continuing, and signals from outside.

#include <set>
#include <vector>

#include "platforms/process/signals/signal.h"
#include "world/process_facts.h"

namespace twinvm::process {

/// Those of the guest's processes that are in a group, zombies included.
std::vector<Process*> members_of(const ProcessTree& tree, int group);
/// Nothing, if it is no group that the guest knows.
std::optional<int> session_of_group(const ProcessTree& tree, int group);
void signal_group(ProcessTree& tree, int group, int signal);

/// A signal from outside that is meant to end the run also reaches a child whose parent had it
/// blocked while it forked. Otherwise a fork bomb would always be a step ahead of it.
void pass_on_to_newborn(Process& child, const Process& parent);
/// Whether no shell could continue the group, because no member has a parent elsewhere in its
/// session.
bool is_orphaned(const ProcessTree& tree, int group);

/// Does what a stop signal does by default.
void stop_process(Process& process, const Signal& signal);
void continue_process(Process& process);

/// Call the first before a process leaves its children, and the second afterwards.
std::set<int> groups_with_a_stop(const ProcessTree& tree);
void hang_up_on_orphans(ProcessTree& tree, const std::set<int>& groups, const Process& ended);

/// The guest as one job of whoever started TwinVM. To the host all its processes are TwinVM, in
/// TwinVM's group. The groups that they make, and which of those has the terminal, are kept here.
class Jobs {
 public:
  void begin(const ProcessFacts& facts) {
    group = foreground = facts.group;
    session = facts.session;
  }

  /// Turns OutsideEvents into signals.
  void take_events(ProcessTree& tree);
  /// The first process has ended with this status. If that was for a signal from outside, the
  /// others get it too.
  void follow_first(ProcessTree& tree, int status) const;
  bool has_other_foreground(const ProcessTree& tree) const;

  /// TwinVM is to stop by this signal, once the other processes have had a moment to handle it.
  void plan_suspension(ProcessTree& tree, int signal);
  void cancel_suspension() { suspension_due_ = kNever; }
  Instant suspension_due() const { return suspension_due_; }
  void suspend_if_due(ProcessTree& tree);

  int group = 0;  ///< TwinVM's.
  int session = 0;
  int foreground = 0;  ///< Of TwinVM's terminal, whenever TwinVM's group has that on the host.

  void serialize(auto& archive) {
    archive(group, session, foreground, from_outside_, from_terminal_, stop_signal_,
            suspension_due_);
  }

 private:
  void take_signal(ProcessTree& tree, int signal, bool from_terminal);

  SignalSet from_outside_ = 0;
  SignalSet from_terminal_ = 0;  ///< Those of them that last came from there.
  int stop_signal_ = 0;
  Instant suspension_due_ = kNever;
};

}  // namespace twinvm::process
