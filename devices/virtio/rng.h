#pragma once

#include "devices/virtio/transport.h"

namespace twinvm::devices::virtio {

/// The entropy device.
class Rng {
 public:
  Rng();

  Transport& transport() { return transport_; }

  bool has_work() const { return transport_.has_work(0); }
  /// Gives at most 1 MiB. If it `has_work` afterwards, call it again soon.
  void serve(GuestRam& ram, Entropy& entropy);

  void serialize(auto& archive) { archive(transport_); }

 private:
  Transport transport_;
};

}  // namespace twinvm::devices::virtio
