#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "storage/durable/journal/footprints.h"
#include "storage/durable/usage.h"
#include "world/journal.h"

namespace twinvm::durable {

/// Notes durably how the host's files were, before the guest changes them. Each thing is noted once
/// between two checkpoints. Any thread may call.
class Journal final : public world::Journal {
 public:
  /// The log must have been cut.
  explicit Journal(ChangeLog& log)
      : log_(log),
        footprints_(log.folder()),
        usage_(log.folder().parent_path()),
        marked_(log.end()) {}

  void before_request(world::File& file, const Request& request, bool shared) override;
  void before_creation(world::File& directory, const std::string& name) override;
  void before_removal(world::File& directory, const std::string& name) override;
  void before_rename(world::File& directory, const std::string& name, world::File& to,
                     const std::string& new_name, unsigned flags) override;
  void created(world::File& file, bool is_new) override;
  void after_request() override;
  std::optional<std::string> linked_name(const world::File& file) override;
  std::size_t links_kept(const world::File& file) override;
  void through_fifo(const world::File& file, std::int64_t count) override;
  void add_used_files(world::SavedWorld& saved) override;

  /// For a guest that is resumed from this World.
  void continue_from(const world::SavedWorld& saved);

  // ---- A save calls these in order.

  /// Throws if the disk is too full for a save to leave the journal any room.
  void prepare();

  /// The checkpoint is of this moment. Returns its place in the journal.
  Position mark();

  /// Makes the guest's files durable as far as the mark, before the checkpoint is published.
  void settle();

  /// The checkpoint of the mark is not going to exist.
  void abandon();

  /// Makes all that the guest has written durable. It must have ended.
  void sync_files();

  /// No checkpoint is left from before this position.
  void forget_before(Position position);

  std::uint64_t volume() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// What has been noted of one file since the mark.
  struct Coverage {
    std::uint64_t size = 0;  ///< Nothing beyond it needs noting.
    std::set<std::uint64_t> blocks;
    bool is_new = false;
  };

  /// A file that the request in hand may change.
  struct InHand {
    int descriptor = -1;
    std::string path;  ///< If there is no descriptor.
    world::Identity entered;
    std::int64_t largest = 0;
  };

  // watching.cpp
  void note_use(const world::File& file);
  void approach(world::File& file, const Request& request, std::uint64_t reach);
  void approach(const std::string& path, const struct stat& status);
  bool on_remote(dev_t device, const std::string& path);

  // journal.cpp
  void note(const std::function<void()>& work);
  bool make_room(Lock& lock);
  void append(const Change& change, bool urgent = true);
  void give_up(std::string_view reason);

  // noting.cpp
  void note_contents(world::File& file, std::uint64_t start, std::uint64_t end, bool shared);
  Coverage& cover(world::File& file, bool shared);
  void note_block(world::File& file, std::uint64_t block, Coverage& coverage);
  void note_status(world::File& file, const Request& request);
  void note_attributes(const std::string& path);
  void note_removal(const std::string& path);
  std::optional<std::string> entry_in(world::File& directory, const std::string& name);
  std::optional<std::string> name_of(const world::File& file) const;

  ChangeLog& log_;
  Footprints footprints_;
  Usage usage_;
  Position marked_;
  std::vector<InHand> in_hand_;
  std::map<dev_t, bool> remote_;
  std::map<std::string, std::int64_t> in_fifos_;  ///< The bytes that a resumed guest would find.
  std::set<std::string> fed_;                     ///< The FIFOs that the guest has written to.
  std::set<std::string> drained_;                 ///< Since the mark.
  mutable std::mutex mutex_;
  std::condition_variable save_ended_;
  std::map<world::Identity, Coverage> covered_;
  /// The same up to the mark, while the checkpoint before it is still the last.
  std::optional<std::map<world::Identity, Coverage>> covered_before_;
  Unsynced unsynced_;
  Unsynced unsynced_before_;
  Unsynced renamed_in_;  ///< Folders. Later changes go by the new names, so those must last.
  std::map<world::Identity, std::string> linked_;
  std::map<world::Identity, Position> kept_;
  std::map<world::Identity, Position> exchanged_;  ///< Undoing that goes by their inode numbers.
  std::map<world::Identity, Position> changed_;
  std::string creating_;
  bool urgent_ = false;    ///< The log must be synced before the request goes on.
  bool changing_ = false;  ///< The request in hand changes something.
  bool given_up_ = false;
  std::string impasse_;  ///< Why it could not even be noted that the journal has given up.
  std::string loss_;     ///< Why the guest's files are not as it wrote them.
};

}  // namespace twinvm::durable
