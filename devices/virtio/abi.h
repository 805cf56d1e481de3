#pragma once

// The legacy helpers in <linux/virtio_ring.h> are not valid C++.
#define VIRTIO_RING_NO_LEGACY

#include <linux/pci_regs.h>
#include <linux/virtio_blk.h>
#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_pci.h>
#include <linux/virtio_ring.h>

#include <cstdint>

namespace twinvm::devices::virtio {

constexpr std::uint64_t feature(unsigned number) { return 1ULL << number; }

}  // namespace twinvm::devices::virtio
