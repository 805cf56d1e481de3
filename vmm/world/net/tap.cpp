#include "world/net/tap.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "base/error.h"

namespace twinvm::net {

Fd open_tap(const std::string& name) {
  if (name.empty() || name.size() >= IFNAMSIZ) {
    fail("'{}' cannot name a tap device: that takes 1 to {} characters", name, IFNAMSIZ - 1);
  }
  const auto refuse = [&](std::string_view reason) {
    fail("tap device {0}: {1}; root can make one with: ip tuntap add {0} mode tap user {2}", name,
         reason, ::geteuid());
  };
  // For root, attaching would make a new device, down and connected to nothing.
  if (::if_nametoindex(name.c_str()) == 0) refuse("there is none");

  Fd tap = open_file("/dev/net/tun", O_RDWR);
  ifreq request{};
  name.copy(request.ifr_name, name.size());
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  if (::ioctl(tap.get(), TUNSETIFF, &request) < 0) {
    if (errno == EBUSY) fail("tap device {} is in use by another program", name);
    refuse(errno == EINVAL ? "that interface is of another kind" : describe_errno(errno));
  }
  return tap;
}

std::size_t header_size_of(const Fd& tap) {
  ifreq request{};
  if (::ioctl(tap.get(), TUNGETIFF, &request) < 0 || (request.ifr_flags & IFF_TAP) == 0) {
    fail("the network's descriptor is not that of a tap device");
  }
  if ((request.ifr_flags & IFF_VNET_HDR) == 0) return 0;
  int size = 0;
  checked(::ioctl(tap.get(), TUNGETVNETHDRSZ, &size), "TUNGETVNETHDRSZ");
  checked(::ioctl(tap.get(), TUNSETOFFLOAD, 0), "TUNSETOFFLOAD");
  return size;
}

}  // namespace twinvm::net
