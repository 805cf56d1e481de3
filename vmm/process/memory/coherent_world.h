#pragma once

#include "process/memory/address_space.h"

namespace twinvm::process {

/// The World as system calls see it: a read of a file sees what the program stored in a shared
/// mapping of that file, and the mapping shows what the program writes to the file.
class CoherentWorld final : public World {
 public:
  CoherentWorld(World& world, AddressSpace& memory) : world_(world), memory_(memory) {}

  Reply call(Request request) override;

 private:
  Reply call_on_file(FileId file, const Request& request);
  void write_back(FileId file, std::uint64_t offset, std::uint64_t size);
  std::int64_t position(Handle handle);

  World& world_;
  AddressSpace& memory_;
};

}  // namespace twinvm::process
