#pragma once

#include "base/child.h"
#include "world/disk/qcow2_chain.h"
#include "world/host_file.h"

struct nbd_handle;

namespace twinvm::world {

/// A qcow2 image, served by a `qemu-nbd` of its own. Reads, writes and the size are those of the
/// disk inside. All else, the descriptor too, is the host's file. Any thread may use it, but the
/// one that made it must outlast it.
class Qcow2File final : public HostFile {
 public:
  /// The server shares the locks of `image`, and writes if that is open for writing.
  Qcow2File(Fd image, Qcow2Chain chain);
  ~Qcow2File() override;

  Reply perform(const Request& request) override;

  const Qcow2Chain& chain() const { return chain_; }

 private:
  Qcow2Chain chain_;
  std::optional<Child> server_;
  std::unique_ptr<nbd_handle, void (*)(nbd_handle*)> link_;
  std::uint64_t size_ = 0;
};

inline bool is_qcow2(const File& file) { return dynamic_cast<const Qcow2File*>(&file) != nullptr; }

}  // namespace twinvm::world
