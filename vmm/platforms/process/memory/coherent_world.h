#pragma once

#include "platforms/process/memory/spaces.h"

namespace twinvm::process {

/// The World as system calls see it: coherent with the program's mappings of files.
class CoherentWorld final : public World {
 public:
  /// `version` is the guest's.
  CoherentWorld(Spaces& spaces, const std::uint32_t& version)
      : world_(spaces.world), spaces_(spaces), version_(version) {}

  Reply call(Request request) override {
    return version_ == 1 ? call_as_version_1(std::move(request))
                         : spaces_.cache.call(std::move(request));
  }

 private:
  // version1/world.cpp
  Reply call_as_version_1(Request request);
  Reply call_on_file(FileId file, const Request& request);
  void write_back(FileId file, std::uint64_t offset, std::uint64_t size);
  std::int64_t position(Handle handle);

  World& world_;
  Spaces& spaces_;
  const std::uint32_t& version_;
};

}  // namespace twinvm::process
