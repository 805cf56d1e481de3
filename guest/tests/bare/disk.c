// Drives the first disk, a step for each key, and prints the device's status byte:
//
//   w    writes a block, with other contents each time
//   r    reads it, and adds 100 to the status if it is not what was written
//   x    asks for a read into an address that is not RAM, and then resets the device
//   q    powers off

#include <linux/virtio_blk.h>
#include <linux/virtio_pci.h>
#include <linux/virtio_ring.h>

#include "bare.h"

enum { BLOCK = 4096, RING = 4, NOTIFY = 0xc00, FIRST_BAR_OF_SLOT_1 = 0x810, PCI_COMMAND = 0x804 };

static volatile struct virtio_pci_common_cfg* device;
static _Alignas(16) volatile struct vring_desc descriptors[RING];
static volatile uint16_t available[2 + RING + 1];
static volatile uint32_t used[1 + 2 * RING + 1];
static volatile uint8_t block[BLOCK], status;
static volatile struct virtio_blk_outhdr header;

static uint32_t configure(uint32_t address, uint32_t set) {
  uint32_t value;
  __asm__ volatile("outl %0, %w1" : : "a"(1U << 31 | address), "d"(0xcf8));
  __asm__ volatile("inl %w1, %0" : "=a"(value) : "d"(0xcfc));
  __asm__ volatile("outl %0, %w1" : : "a"(value | set), "d"(0xcfc));
  return value;
}

static void start_device(void) {
  device->device_status = 0;
  available[1] = used[0] = 0;
  device->guest_feature_select = 1;
  device->guest_feature = 1;  // Virtio 1.
  device->device_status = VIRTIO_CONFIG_S_DRIVER | VIRTIO_CONFIG_S_FEATURES_OK;
  device->queue_size = RING;
  device->queue_desc_lo = (uintptr_t)descriptors;
  device->queue_avail_lo = (uintptr_t)available;
  device->queue_used_lo = (uintptr_t)used;
  device->queue_enable = 1;
  device->device_status |= VIRTIO_CONFIG_S_DRIVER_OK;
}

/// The device has finished by the time that the notification has.
static unsigned request(uint32_t type, uint64_t buffer) {
  const uint16_t direction = type == VIRTIO_BLK_T_IN ? VRING_DESC_F_WRITE : 0;
  header.type = type;
  status = 99;
  descriptors[0] = (struct vring_desc){(uintptr_t)&header, sizeof header, VRING_DESC_F_NEXT, 1};
  descriptors[1] = (struct vring_desc){buffer, BLOCK, VRING_DESC_F_NEXT | direction, 2};
  descriptors[2] = (struct vring_desc){(uintptr_t)&status, 1, VRING_DESC_F_WRITE, 0};
  ++available[1];
  *(volatile uint16_t*)((uintptr_t)device + NOTIFY) = 0;
  return status;
}

void start(void) {
  configure(PCI_COMMAND, 6);  // Memory and DMA.
  device = (void*)(uintptr_t)(configure(FIRST_BAR_OF_SLOT_1, 0) & ~0xfU);
  start_device();
  print("ready\n");
  uint8_t letter = 'a' - 1;
  for (char key; (key = poll_key()) != 'q';) {
    if (key == 'w') {
      ++letter;
      for (size_t i = 0; i < BLOCK; ++i) block[i] = letter;
      print_line("wrote ", request(VIRTIO_BLK_T_OUT, (uintptr_t)block));
    } else if (key == 'r') {
      block[0] = 0;
      const unsigned result = request(VIRTIO_BLK_T_IN, (uintptr_t)block);
      print_line("read ", result + (result == 0 && block[0] != letter ? 100 : 0));
    } else if (key == 'x') {
      print_line("strayed ", request(VIRTIO_BLK_T_IN, 0xdead0000));
      start_device();
    }
  }
  power_off();
}
