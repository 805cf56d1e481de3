#pragma once

#include <string>

#include "devices/virtio/transport.h"

namespace twinvm::devices::virtio {

struct BlockOptions {
  std::uint64_t size = 0;  ///< In bytes. The guest does not see a partial last sector.
  bool read_only = false;
  std::string serial;  ///< The guest sees 20 bytes of it.

  void serialize(auto& archive) { archive(size, read_only, serial); }
};

class Block {
 public:
  explicit Block(const BlockOptions& options = {});

  Transport& transport() { return transport_; }

  bool has_work() const { return transport_.has_work(0); }
  /// Moves at most 3 MiB. If it `has_work` afterwards, call it again soon.
  void serve(GuestRam& ram, Disk& disk);

  void serialize(auto& archive) { archive(transport_, options_); }

 private:
  Transport transport_;
  BlockOptions options_;
};

}  // namespace twinvm::devices::virtio
