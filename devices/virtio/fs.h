#pragma once

#include <string_view>

#include "devices/backends.h"
#include "devices/virtio/transport.h"

namespace twinvm::devices::virtio {

/// The file system device, which carries FUSE. It has no window for mapping files.
class Fs {
 public:
  static constexpr std::size_t kLongestTag = 36;

  explicit Fs(std::string_view tag = {});

  Transport& transport() { return transport_; }
  bool has_work() const { return transport_.has_work(0) || transport_.has_work(1); }

  /// If it `has_work` afterwards, call it again soon.
  void serve(GuestRam& ram, FileServer& server);

  void serialize(auto& archive) { archive(transport_); }

 private:
  Transport transport_;
};

}  // namespace twinvm::devices::virtio
