#pragma once

#include <list>

#include "tools/control/socket.h"
#include "tools/libvirt/invocation.h"

namespace twinvm::libvirt {

/// Another descriptor for one that libvirt left open for us, or an Error if it did not.
Fd inherited(int fd);

Fd open_for_writing(const Place& place);

/// Listens at Places. The paths that it made go away with it.
class Listeners {
 public:
  Fd open(const Place& place);

 private:
  std::list<control::ListeningSocket> made_;
};

}  // namespace twinvm::libvirt
