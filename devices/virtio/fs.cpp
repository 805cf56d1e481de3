#include "devices/virtio/fs.h"

#include <linux/virtio_fs.h>

#include "devices/virtio/abi.h"

namespace twinvm::devices::virtio {
namespace {

constexpr std::uint32_t kFileStorageClass = 0x01'80'00;

/// The first is for urgent requests, which are served like any other.
constexpr unsigned kFsQueues = 2;

Description describe_fs(std::string_view tag) {
  virtio_fs_config configuration{.num_request_queues = kFsQueues - 1};
  copy_bytes(bytes_of_text(tag), configuration.tag);
  return {.type = VIRTIO_ID_FS,
          .class_code = kFileStorageClass,
          .queues = kFsQueues,
          .configuration = copy_of(bytes_of(configuration))};
}

}  // namespace

Fs::Fs(std::string_view tag) : transport_(describe_fs(tag)) {}

void Fs::serve(GuestRam& ram, FileServer& server) {
  for (unsigned index = 0; index < kFsQueues; ++index) {
    transport_.serve(index, ram, [&](Queue& queue, const Chain& chain) -> std::size_t {
      if (chain.readable.size() > kLargestBackendTransfer) {
        queue.set_broken();
        return 0;
      }
      Bytes request(chain.readable.size());
      chain.readable.read(ram, 0, request);
      const Bytes reply =
          server.answer(request, std::min(chain.writable.size(), kLargestBackendTransfer));
      chain.writable.write(ram, 0, reply);
      queue.finish(ram, reply.size());
      return request.size() + reply.size();
    });
  }
}

}  // namespace twinvm::devices::virtio
