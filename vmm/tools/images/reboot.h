#pragma once

#include "base/child.h"
#include "platforms/pc/configuration.h"
#include "world/host_world.h"

namespace twinvm::images {

/// Answers Op::find_kernel. A confined monitor can start no program, so the search is made by a
/// helper that was started before, and that asks for the parts of the disks which it needs.
class KernelFinder {
 public:
  /// The name of the command that runs `serve_finder`.
  static constexpr const char* kCommand = "find-kernel";

  KernelFinder(const pc::Configuration& configuration, HostWorld& host, std::filesystem::path cache,
               Duration patience);
  KernelFinder(const KernelFinder&) = delete;
  KernelFinder& operator=(const KernelFinder&) = delete;
  ~KernelFinder();

 private:
  Reply answer(const Request& request);
  Bytes make_plan();

  const pc::Configuration& configuration_;
  HostWorld& host_;
  std::filesystem::path cache_;
  Duration patience_;
  Fd socket_;
  std::optional<Child> helper_;
  Bytes plan_;
};

/// The helper. It talks on its standard input, and ends when that does.
int serve_finder();

}  // namespace twinvm::images
