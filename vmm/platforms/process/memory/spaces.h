#pragma once

#include <map>
#include <vector>

#include "platforms/process/memory/address_space.h"

namespace twinvm::process {

/// The guest's RAM, and all the address spaces that share it.
///
/// A space whose last process has left is emptied and kept for the next. Programs lay themselves
/// out alike, so that one finds its tables built, and the back end its translations in place.
class Spaces final : private PageCache::Views {
 public:
  Spaces(GuestMemory& guest_ram, std::uint64_t limit, World& outside, OpenFiles& open_files);

  /// It holds the stubs for all, and is never given up.
  AddressSpace& first() { return spaces_.begin()->second; }
  AddressSpace& at(SpaceId id) { return spaces_.at(id); }
  const AddressSpace& at(SpaceId id) const { return spaces_.at(id); }

  /// An empty space, with one user.
  AddressSpace& take();
  void join(AddressSpace& space) { ++users_.at(space.id()); }
  void leave(AddressSpace& space);
  bool is_shared(const AddressSpace& space) const { return users_.at(space.id()) > 1; }

  /// Gets RAM back from wherever it can be spared, if it is running out.
  void make_room();
  CodeId open_code(Handle handle, const Scope& scope);

  /// A handle that stands for memory which processes can share, and which is in no file.
  Handle make_segment() { return last_segment_ = Handle{static_cast<int>(last_segment_) - 1}; }
  /// A space has begun, or ceased, to map a handle.
  void hold(Handle handle);
  void release(Handle handle, FileId file);
  /// How many spaces map it.
  unsigned mappers(Handle handle) const;
  /// Whether any has a view through which it could store into the file.
  bool may_store_into(FileId file) const;

  /// The host has lost a page of RAM. Returns whether its contents can be had again, or nothing if
  /// no cache held them.
  std::optional<bool> lose_cached(PhysicalAddress page);
  /// The space that has this page in a frame of its own, and where.
  std::optional<std::pair<SpaceId, VirtualAddress>> owner_of(PhysicalAddress page) const;

  /// Version 1 kept the frames and the only space with its process.
  void serialize(auto& archive) {
    archive(frames, cache, code, users_, spare_, mappers_, last_id_, last_segment_);
    std::erase_if(spaces_, [&](const auto& entry) { return !users_.contains(entry.first); });
    for (const auto& [id, users] : users_) {
      archive(spaces_.try_emplace(id, *this, id).first->second);
    }
  }
  /// After the state of version 1 has been read into `first`.
  void adopt_version_1();
  /// Before any state is read.
  void clear();

  /// For a trace. It hears of each span that is about to be read or written for a program.
  std::function<void(SpaceId, Range, PhysicalAddress, int access)> on_copy;

  GuestMemory& ram;
  World& world;
  Frames frames;
  PageCache cache{ram, frames, world, *this};
  CodeCache code{ram, frames};

 private:
  void withdraw(FileId file, const PageCache::Blocks& blocks) override;
  void cut(FileId file, std::uint64_t size) override;
  void dissolve_spare(std::size_t kept);
  void sweep_code(std::size_t spared);

  OpenFiles& open_files_;
  std::map<SpaceId, AddressSpace> spaces_;
  std::map<SpaceId, unsigned> users_;
  std::vector<SpaceId> spare_;
  std::map<Handle, unsigned> mappers_;
  SpaceId last_id_ = 0;
  Handle last_segment_ = kLastSpecialHandle;
};

}  // namespace twinvm::process
