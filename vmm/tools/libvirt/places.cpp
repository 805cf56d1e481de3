#include "tools/libvirt/places.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/private_file.h"

namespace twinvm::libvirt {

Fd inherited(int fd) {
  if (::fcntl(fd, F_GETFD) < 0) fail("descriptor {} is not open", fd);
  return duplicate(fd);
}

Fd open_for_writing(const Place& place) {
  if (place.fd >= 0) return inherited(place.fd);
  return create_private(place.path, place.append ? O_APPEND : O_TRUNC);
}

Fd Listeners::open(const Place& place) {
  return place.fd >= 0 ? inherited(place.fd) : made_.emplace_back(place.path).take();
}

}  // namespace twinvm::libvirt
