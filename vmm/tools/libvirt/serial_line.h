#pragma once

#include "base/poller.h"
#include "tools/libvirt/places.h"

namespace twinvm::libvirt {

/// Connects the guest's console to a pty, a file or a socket, which stay the same across reboots.
/// A guest is never held up for want of a reader: whoever comes gets the latest output.
class SerialLine {
 public:
  static constexpr std::size_t kMostKept = 256 * kKiB;

  explicit SerialLine(const Chardev& chardev);

  /// Starts a new connection to a guest, and returns the guest's end.
  Fd connect_guest();
  /// Takes all that the guest has written, and passes on as much as the reader has room for.
  void drain();

  void watch(Poller& poller);

  /// As query-chardev names it. For a pty, this is how libvirt finds the console.
  const std::string& description() const { return description_; }

 private:
  void open_pty();
  bool read_guest();
  void write_guest();
  void read_user();
  void write_user();

  std::string description_ = "null";
  Listeners listeners_;
  Fd listener_;
  Fd user_;
  Fd pty_slave_;  ///< Without it the pty would hang up, and forget its modes, between users.
  std::vector<Fd> files_;
  Fd guest_;
  std::string printed_;
  std::string typed_;
};

}  // namespace twinvm::libvirt
