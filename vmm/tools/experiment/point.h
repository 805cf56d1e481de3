#pragma once

#include <map>
#include "base/format/version.h"
#include "engine/checkpoint/image.h"

namespace twinvm::experiment {

/// The words in which a page differs from what it was, as their exclusive or. So the same change
/// leads there and back.
struct PageChange {
  PageNumber number = 0;
  Checksum sums = 0;
  std::vector<std::uint16_t> indices;
  std::vector<std::uint64_t> words;

  static PageChange between(const StoredPage& before, const StoredPage& after);
  std::size_t size() const {
    return sizeof *this + words.size() * (sizeof words[0] + sizeof indices[0]);
  }

  void serialize(auto& archive) { archive(number, sums, indices, words); }
};

/// All the points of one golden run may take this much memory.
constexpr std::size_t kMostPointBytes = 512 * kMiB;

/// The golden run at one instruction, where a fault can be injected.
struct Point {
  std::uint64_t position = 0;  ///< Of the record that ends its stretch.
  Duration at{};
  ReplicaState state;
  std::vector<PageChange> changes;  ///< From the point before, which need not be an earlier one.
  std::uint64_t used_pages = 0;     ///< Those that are not all zeros.
  std::vector<Area> areas;
  std::vector<std::uint64_t> used_pages_by_area;
  std::optional<Occupant> occupant;  ///< The areas are its.

  /// Instructions before it. Only a trace has that, whose points are not stored.
  std::uint64_t tick = 0;

  std::size_t size() const;
  VirtualAddress instruction() const {
    return VirtualAddress{state.cpus.at(state.turn.cpu.value_or(0)).regs.rip};
  }

  void serialize(auto& archive) {
    archive(position, at, state, changes, used_pages, areas, used_pages_by_area);
    since(2, archive, occupant);
  }
};

/// Holds one point at a time as a checkpoint. Moving costs what changes in between.
class Cursor {
 public:
  /// Starts at the first point, whose pages are those of `first`.
  explicit Cursor(const Snapshot& first);

  void move(std::span<const Point> points, std::size_t index);
  /// Goes on to a point that is not among those, until the next move.
  void detour(Point point);
  /// What leads from here to RAM whose sums are up to date.
  std::vector<PageChange> changes_to(const GuestMemory& memory, const PageSums& sums) const;
  const Image& image() const { return image_; }

 private:
  using Changed = std::map<PageNumber, StoredPage>;

  void apply(const Point& point, Changed& changed);
  void commit(Changed& changed, const ReplicaState& state);

  PagePool pool_;
  Image image_;
  std::size_t index_ = 0;
  Point detour_;
};

/// Visits the pages that a processor has mapped and that are not all zeros in `sum_of`.
void for_each_used_page(Replica& replica, const std::function<Checksum(PageNumber)>& sum_of,
                        const std::function<void(VirtualAddress, PageNumber)>& visit);

/// The index of the area that holds an address, or the count of areas.
std::size_t area_of(std::span<const Area> areas, VirtualAddress address);

}  // namespace twinvm::experiment
