#include "devices/virtio/block.h"

#include <algorithm>

#include "devices/virtio/abi.h"

namespace twinvm::devices::virtio {
namespace {

constexpr std::uint64_t kSectorSize = 512;
constexpr std::uint32_t kStorageClass = 0x01'80'00;

Description describe(const BlockOptions& options) {
  virtio_blk_config configuration{};
  configuration.capacity = options.size / kSectorSize;
  configuration.seg_max = Queue::kLargestSize - 2;  // The header and the status take one each.
  return {.type = VIRTIO_ID_BLOCK,
          .class_code = kStorageClass,
          .features = feature(VIRTIO_BLK_F_SEG_MAX) | feature(VIRTIO_BLK_F_FLUSH) |
                      (options.read_only ? feature(VIRTIO_BLK_F_RO) : 0),
          .queues = 1,
          .configuration = copy_of(bytes_of(configuration))};
}

/// One step of a request, which is a header, the data and a status byte. A step that does not
/// finish the request leaves its progress in the chain.
class Step {
 public:
  Step(const BlockOptions& options, bool write_through, GuestRam& ram, Disk& disk, Chain& chain)
      : options_(options), write_through_(write_through), ram_(ram), disk_(disk), chain_(chain) {}

  /// Returns how much work it was, in bytes.
  std::size_t run(Queue& queue) {
    if (chain_.readable.size() < sizeof header_ || chain_.writable.size() == 0) {
      queue.set_broken();
      return 0;
    }
    // The guest can change the header between steps, so each step checks it afresh.
    chain_.readable.read(ram_, 0, writable_bytes_of(header_));
    if (const Status status = perform()) {
      chain_.writable.write(ram_, reply_size(), bytes_of(*status));
      // The count is of bytes written from the start, so the status is in it only if all data is.
      queue.finish(ram_, replied_ == reply_size() ? replied_ + 1 : replied_);
    }
    return work_;
  }

 private:
  /// Nothing while the request is unfinished.
  using Status = std::optional<std::uint8_t>;

  Status perform() {
    switch (header_.type) {
      case VIRTIO_BLK_T_IN: return read();
      case VIRTIO_BLK_T_OUT: return write();
      case VIRTIO_BLK_T_FLUSH: return flush();
      case VIRTIO_BLK_T_GET_ID: return identify();
      default: return VIRTIO_BLK_S_UNSUPP;
    }
  }

  Status read() {
    const std::uint64_t size = reply_size();
    if (!on_disk(size)) return VIRTIO_BLK_S_IOERR;
    Bytes data = next_part(size);
    if (!data.empty() && !disk_.read(position(), data)) return VIRTIO_BLK_S_IOERR;
    chain_.writable.write(ram_, chain_.progress, data);
    replied_ = chain_.progress += data.size();
    if (chain_.progress < size) return std::nullopt;
    return VIRTIO_BLK_S_OK;
  }

  Status write() {
    const std::uint64_t size = chain_.readable.size() - sizeof header_;
    if (options_.read_only || !on_disk(size)) return VIRTIO_BLK_S_IOERR;
    Bytes data = next_part(size);
    chain_.readable.read(ram_, sizeof header_ + chain_.progress, data);
    if (!data.empty() && !disk_.write(position(), data)) return VIRTIO_BLK_S_IOERR;
    chain_.progress += data.size();
    if (chain_.progress < size) return std::nullopt;
    return write_through_ ? flush() : VIRTIO_BLK_S_OK;
  }

  Status flush() {
    work_ = kLargestBackendTransfer;
    return options_.read_only || disk_.flush() ? VIRTIO_BLK_S_OK : VIRTIO_BLK_S_IOERR;
  }

  Status identify() {
    std::string serial = options_.serial;
    serial.resize(std::min<std::uint64_t>(reply_size(), VIRTIO_BLK_ID_BYTES));
    chain_.writable.write(ram_, 0, bytes_of_text(serial));
    replied_ = serial.size();
    return VIRTIO_BLK_S_OK;
  }

  bool on_disk(std::uint64_t size) const {
    return size % kSectorSize == 0 && chain_.progress <= size &&
           fits(header_.sector, size / kSectorSize, options_.size / kSectorSize);
  }

  Bytes next_part(std::uint64_t size) {
    work_ = std::min(size - chain_.progress, kLargestBackendTransfer);
    return Bytes(work_);
  }

  std::uint64_t position() const { return header_.sector * kSectorSize + chain_.progress; }
  std::uint64_t reply_size() const { return chain_.writable.size() - 1; }

  const BlockOptions& options_;
  bool write_through_;
  GuestRam& ram_;
  Disk& disk_;
  Chain& chain_;
  virtio_blk_outhdr header_{};
  std::uint64_t replied_ = 0;
  std::size_t work_ = 0;
};

}  // namespace

Block::Block(const BlockOptions& options) : transport_(describe(options)), options_(options) {}

void Block::serve(GuestRam& ram, Disk& disk) {
  // A driver that cannot flush may take a finished write to be stable.
  const bool write_through = !transport_.negotiated(VIRTIO_BLK_F_FLUSH);
  transport_.serve(0, ram, [&](Queue& queue, Chain& chain) {
    return Step{options_, write_through, ram, disk, chain}.run(queue);
  });
}

}  // namespace twinvm::devices::virtio
