#pragma once

#include <map>
#include <set>

#include "backends/direct/page_walk.h"
#include "backends/direct/stub.h"
#include "backends/direct/write_log.h"

namespace twinvm::direct {

/// What the sandbox has mapped. That is a TLB: the guest's page tables are the truth, a chunk of
/// 2 MiB is filled from them when it faults, and anything may be dropped at any time.
class Mappings {
 public:
  Mappings(const Ram& ram, const WriteLog& log) : ram_(ram), log_(log) {}

  /// Whether the sandbox can have a page there at all.
  static bool can_map(VirtualAddress address);

  // These only note what is due.

  void set_root(std::uint64_t cr3);
  void refresh(VirtualAddress address);
  void refresh(cpu::Pages pages);
  void refresh_all();
  void drop_all();

  std::uint64_t root() const { return root_; }

  bool due() const { return drop_all_ || !stale_.empty(); }
  std::size_t chunk_count() const { return chunks_.size(); }

  /// The calls that make the sandbox match. They are taken to succeed; if not, `drop_all`.
  std::vector<HostCall> take_calls();

 private:
  /// For each page, its physical address and PROT_ bits, or 0.
  using Chunk = PageWalk::Chunk;

  Chunk wanted(VirtualAddress start);

  const Ram& ram_;
  const WriteLog& log_;
  std::uint64_t root_ = 0;
  std::map<VirtualAddress, Chunk> chunks_;
  /// The frames of the log's size, by their first page, with each chunk that has mapped from them.
  std::set<std::pair<PageNumber, VirtualAddress>> users_;
  std::set<VirtualAddress> stale_;
  bool drop_all_ = false;
};

}  // namespace twinvm::direct
