#pragma once

#include <deque>
#include <unordered_map>

#include "base/checksum.h"
#include "base/health/health.h"
#include "world/disk/backend.h"
#include "world/host_file.h"
#include "world/journal.h"

namespace twinvm::ras {

/// A booted guest's disk as a fault domain: an image and perhaps its mirror, with timeouts, retries
/// and cross-checks. To the World it is the image's file.
class Disk final : public world::HostFile, public world::Copied {
 public:
  /// When one file of a mirrored disk is lost, a file with this suffix appears beside the other.
  static constexpr std::string_view kSurvivorSuffix = ".survivor";

  static bool mark_survivor(const std::string& path);
  static bool is_survivor(const std::string& path);

  Disk(const std::string& name, const world::FilePtr& image, const world::FilePtr& mirror,
       Duration timeout, Health& health);

  Reply perform(const Request& request) override;

  std::vector<world::FilePtr> copies() const override;

  /// "disk0/image" or "disk0/mirror". The disk's own name means its image.
  DiskBackend* find(std::string_view name);

 private:
  struct Copy {
    Copy(std::string name, world::FilePtr file, Duration timeout);

    Part part;
    DiskBackend backend;
    bool online = true;
    bool stale = false;  ///< The other has gone on without it.
  };

  bool mirrored() const { return copies_.size() == 2 && copies_[0].online && copies_[1].online; }
  /// `sum` is that of the data when the request came, as a retry may be long after.
  Reply serve(Copy& copy, const Request& request, Checksum sum = checksum({}));
  std::optional<Reply> attempt(Copy& copy, const Request& request, Checksum sum);
  Reply change_both(const Request& request);
  Reply read_both(const Request& request);
  std::optional<std::size_t> right_copy(std::int64_t offset, const std::array<Reply, 2>& replies);
  void mend(Copy& copy, std::int64_t offset, const Bytes& data);
  void remember(std::int64_t offset, ByteView data);
  void take_offline(Copy& copy);

  std::string name_;
  Health& health_;
  std::deque<Copy> copies_;
  /// Of the blocks that were written to both copies, or read alike from both.
  std::unordered_map<std::int64_t, Checksum> sums_;
};

/// A guest's disks, named disk0, disk1 and so on.
class Disks {
 public:
  Disks(Health& health, Duration timeout) : health_(health), timeout_(timeout) {}

  world::FilePtr add(const world::FilePtr& image, const world::FilePtr& mirror);
  DiskBackend* find(std::string_view name) const;

 private:
  Health& health_;
  Duration timeout_;
  std::vector<std::shared_ptr<Disk>> disks_;
};

}  // namespace twinvm::ras
