#pragma once

// The devices' back ends, over a replica's RAM and its World. They hold no state of their own.

#include "devices/backends.h"
#include "engine/replica/memory.h"
#include "platforms/pc/configuration.h"
#include "world/world.h"

namespace twinvm::pc {

class ReplicaRam : public devices::GuestRam {
 public:
  explicit ReplicaRam(GuestMemory& memory) : memory_(memory) {}

  bool contains(PhysicalAddress address, std::uint64_t size) const override;
  ByteView view(PhysicalAddress address, std::size_t size) const override;
  ByteSpan edit(PhysicalAddress address, std::size_t size) override;

 private:
  GuestMemory& memory_;
};

class WorldDisk : public devices::Disk {
 public:
  WorldDisk(World& world, Handle handle) : world_(world), handle_(handle) {}

  bool read(std::uint64_t offset, ByteSpan data) override;
  bool write(std::uint64_t offset, ByteView data) override;
  bool flush() override;

 private:
  World& world_;
  Handle handle_;
};

/// One whose contents are in the Configuration.
class MadeDisk : public devices::Disk {
 public:
  explicit MadeDisk(const AttachedDisk& disk) : disk_(disk) {}

  bool read(std::uint64_t offset, ByteSpan data) override;
  bool write(std::uint64_t /*offset*/, ByteView /*data*/) override { return false; }
  bool flush() override { return true; }

 protected:
  const AttachedDisk& disk_;
};

class WorldNetwork : public devices::Network {
 public:
  WorldNetwork(World& world, Handle handle) : world_(world), handle_(handle) {}

  void send(ByteView frame) override;
  std::optional<Bytes> receive() override;

  /// Whether `receive` has found that no frame will ever come again.
  bool unplugged() const { return unplugged_; }

 private:
  World& world_;
  Handle handle_;
  bool unplugged_ = false;
};

class WorldEntropy : public devices::Entropy {
 public:
  explicit WorldEntropy(World& world) : world_(world) {}

  void fill(ByteSpan data) override;

 private:
  World& world_;
};

}  // namespace twinvm::pc
