#pragma once

#include <thread>

#include "base/fd.h"

namespace twinvm::net {

/// Serves a tap whose frames have a virtio header in front, as those that libvirt opens do. Only
/// its maker can turn that off, so a thread adds and removes the headers.
class HeaderRelay {
 public:
  /// `frames` is a SOCK_SEQPACKET socket with one bare Ethernet frame in each message.
  HeaderRelay(Fd tap, std::size_t header_size, Fd frames);
  HeaderRelay(const HeaderRelay&) = delete;
  HeaderRelay& operator=(const HeaderRelay&) = delete;

  /// First passes on the frames that the guest has already sent.
  ~HeaderRelay();

 private:
  void relay();

  Fd tap_;
  std::size_t header_size_;
  Fd frames_;
  std::thread thread_;
};

}  // namespace twinvm::net
