#pragma once

#include <csignal>

#include "backends/nested/signals.h"
#include "tools/control/switchboard.h"
#include "tools/libvirt/migration.h"
#include "tools/libvirt/serial_line.h"

namespace twinvm::libvirt {

/// The process that libvirt knows. It holds what libvirt gave it and answers as QEMU would, while
/// the guest runs in a `twinvm boot` of its own. So it can outlive a guest that has powered off and
/// start it again, which is how libvirt reboots, and it stays outside if that goes to the nested
/// host.
class Domain {
 public:
  explicit Domain(Invocation invocation);

  /// Returns the exit status.
  int serve();

 private:
  void add_commands();
  void adopt_commands(const Json& names);
  void turn();
  void power_on();
  void powered_off(int status);
  void hear(const std::string& event, const Json& data);
  void announce(const std::string& event, const Json& data);
  void leave(const std::string& reason);
  Answer resume();
  Answer reset();
  Answer transfer(const std::string& command, const Fd& stream);
  Run& guest();
  std::string state() const;

  Invocation invocation_;
  nested::SignalReader signals_{SIGTERM, SIGINT, SIGHUP};
  Listeners listeners_;
  control::Commands commands_;
  control::Switchboard monitors_{commands_};
  SerialLine serial_;
  Migration migration_;
  std::optional<Run> run_;

  Answer starting_;  ///< Until it comes, clients wait, so that a failure fails `virsh start`.
  bool running_ = false;
  bool panicked_ = false;
  std::optional<std::string> mode_;     ///< The last that was switched to.
  std::optional<std::string> leaving_;  ///< Why the process was told to end.
  std::optional<int> exit_status_;
};

}  // namespace twinvm::libvirt
