#pragma once

#include "support/command.h"
#include "support/scratch.h"

namespace twinvm::test {

/// A libvirtd with folders and a socket of its own, which touches nothing of the system's.
class Libvirtd {
 public:
  /// Why there can be none here, or else nothing.
  static std::optional<std::string> obstacle();

  Libvirtd();
  Libvirtd(const Libvirtd&) = delete;
  Libvirtd& operator=(const Libvirtd&) = delete;
  /// Destroys the domains, which would outlive their daemon.
  ~Libvirtd();

  Command virsh(const Arguments& arguments) const;
  void restart();

  /// What the emulators of the domains have said.
  std::string logs() const;

 private:
  Command in_session(Arguments arguments) const;
  void start();
  void stop();

  Scratch home_;
  std::optional<Running> daemon_;
};

}  // namespace twinvm::test
