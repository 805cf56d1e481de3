#pragma once

#include <deque>
#include <memory>

#include "base/child.h"
#include "base/poller.h"
#include "tools/control/commands.h"
#include "tools/control/framer.h"
#include "tools/libvirt/invocation.h"

namespace twinvm::libvirt {

using control::Answer;
using control::Json;

/// One `twinvm boot`, from power-on to power-off, and its control socket. It starts paused.
class Run {
 public:
  Run(const Invocation& invocation, const Fd& console, control::Announcer on_event);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// Commands that are still unanswered fail.
  ~Run();

  /// Commands run in the order of these calls. Their answers come while the poller waits.
  Answer execute(const std::string& command, const Json& arguments = Json::object(),
                 const Fd& enclosed = {});

  void watch(Poller& poller);
  void signal(int number) const { process_->signal(number); }

  /// The exit status, once the process has ended and all that it said has been heard.
  std::optional<int> status();

 private:
  bool listen();
  void hear(const Json& message);

  control::Announcer on_event_;
  Fd socket_;
  control::Framer framer_;
  std::deque<std::shared_ptr<Json>> unanswered_;
  std::optional<Child> process_;
};

}  // namespace twinvm::libvirt
