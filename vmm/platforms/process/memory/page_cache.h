#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "platforms/process/memory/file_id.h"
#include "platforms/process/memory/frames.h"
#include "platforms/process/memory/mapped_bytes.h"
#include "world/sighting.h"

namespace twinvm::process {

/// The one copy, in guest RAM, of what the guest has mapped of each file. All its views show these
/// blocks. docs/mappings.md says when they meet the file, and why that is enough.
///
/// A block is write-protected until the first store, which gives it a twin. Writing back compares
/// the two, so that only stored bytes reach the file.
class PageCache {
 public:
  static constexpr std::uint64_t kBlockSize = Frames::kBlockSize;
  using Blocks = std::vector<std::uint64_t>;  ///< By their numbers in a file, in order.

  /// Whoever has pointed page tables at the blocks.
  class Views {
   public:
    virtual ~Views() = default;

    /// These blocks have gone, or may no longer be written. The cache drops the translations.
    virtual void withdraw(FileId file, const Blocks& blocks) = 0;

    /// The file has become shorter.
    virtual void cut(FileId file, std::uint64_t size) = 0;
  };

  struct Page {
    PhysicalAddress frame;
    bool writable = false;
  };

  PageCache(GuestMemory& ram, Frames& frames, World& world, Views& views)
      : ram_(ram), frames_(frames), world_(world), views_(views) {}

  // ---- Blocks (page_cache.cpp)

  /// Makes zeros for processes to share. They stay until the handle is detached.
  void add_segment(Handle handle, std::uint64_t size);
  /// Makes whole pages of one zeros again.
  void wipe_segment(FileId id, std::uint64_t offset, std::uint64_t end);
  /// The handle stays open until it is detached. Stores go through one that is `writable`.
  void attach(Handle handle, const MappedFile& file, bool writable);
  void detach(Handle handle, FileId id);

  /// The page at this offset, if it is in RAM and within the file.
  std::optional<Page> find(FileId id, std::uint64_t offset) const;

  /// Reads it if need be, which may displace others. Nothing if it lies past the end of the file.
  std::optional<Page> fetch(FileId id, std::uint64_t offset, bool for_writing);

  void drop_translations(FileId id, std::uint64_t offset, std::uint64_t size);

  /// Gives all its RAM back.
  void evict();

  /// The host has lost a page of RAM. Returns whether the file still has it, or nothing if the page
  /// is not the cache's.
  std::optional<bool> lose(PhysicalAddress page);

  /// Notes that a trap is about to replace these bytes of RAM, which must never reach a file.
  void note_trap(PhysicalAddress address, ByteView trap);

  /// The bytes at a place in the cache, as the program made them.
  Bytes without_traps(PhysicalAddress address, std::uint64_t size) const;

  // ---- The guest's own descriptors (own_changes.cpp)

  /// Serves a request of a system call, with stores written back first if it could reveal them.
  Reply call(Request request);

  // ---- Writing back (write_back.cpp)

  static constexpr std::size_t kAll = SIZE_MAX;

  /// Counts the blocks with stores that other processes could come to see.
  std::size_t backlog() const { return backlog_; }
  void write_back(std::size_t most_blocks = kAll);
  void write_back(FileId id, std::size_t most_blocks = kAll);

  /// Writes a part of a large backlog, and returns whether a call should wait for the rest.
  bool drain(bool begins);

  // ---- Other processes (outside_changes.cpp)

  /// Drops what others may have changed, if the guest has heard from outside since the last time.
  void catch_up();
  void want_news() { news_wanted_ = watched_ != 0; }

  /// When `tick` has work for a guest that is running, or is `idle`.
  Instant next_tick(bool idle) const;
  void tick(Instant now, bool idle);

  bool watches_any() const { return watched_ != 0; }
  bool holds(FileId id) const { return files_.contains(id); }
  bool is_anonymous(Handle handle) const {
    return handles_.contains(handle) && handles_.at(handle).anonymous;
  }
  bool is_watched(FileId id) const { return files_.at(id).kind == File::Kind::watched; }

  /// Throws a MappingFailure if another process shares the file as memory.
  void require_solitude(FileId id, std::string_view why);

  void serialize(auto& archive) {
    archive(files_, handles_, traps_, unsaved_, stale_, watched_, backlog_, to_drain_, tick_blocks_,
            reload_time_, heard_, news_wanted_, next_tick_);
  }

 private:
  struct File {
    enum class Kind : std::uint8_t {
      watched,    ///< Other processes may use it.
      anonymous,  ///< A memfd of the guest's.
      segment,    ///< It is in no file, so it has no twins and stays in RAM.
      installed,  ///< It belongs to a package, and is replaced rather than changed.
    };

    std::string path;
    Kind kind = Kind::watched;
    std::map<Handle, bool> handles;  ///< With whether each can write.
    Sighting seen;
    bool current = false;  ///< Whether `seen` still holds. If not, it has no blocks.
    std::map<std::uint64_t, PhysicalAddress> blocks;
    std::map<std::uint64_t, PhysicalAddress> twins;

    Handle reader() const { return handles.begin()->first; }
    void serialize(auto& archive) {
      archive(path, kind, handles, seen.size, seen.flags, current, blocks, twins);
    }
  };

  /// What is known of a handle that the guest has used.
  struct Target {
    FileId id;
    bool anonymous = false;

    void serialize(auto& archive) { archive(id, anonymous); }
  };

  struct Trap {
    Bytes original;
    Bytes code;

    void serialize(auto& archive) { archive(original, code); }
  };

  // page_cache.cpp
  std::uint64_t run_from(const std::map<std::uint64_t, PhysicalAddress>& done, std::uint64_t block);
  void load(FileId id, std::uint64_t first);
  void make_twins(FileId id, std::uint64_t first);
  void drop(FileId id, std::uint64_t offset, std::uint64_t end);
  void drop(FileId id, const Blocks& blocks);
  std::vector<PhysicalAddress> take_twins(FileId id, const Blocks& blocks);
  void release(std::vector<PhysicalAddress> frames);

  Bytes read(const File& file, std::uint64_t first, std::uint64_t count);

  // own_changes.cpp
  std::optional<FileId> cached_behind(Handle handle);
  Reply change(FileId id, const Request& request);

  // write_back.cpp
  struct Stores;
  Stores collect(FileId id, std::size_t most_blocks);
  void check_company(FileId id, const Stores& stores);
  void merge(const File& file, const Stores& stores);

  // outside_changes.cpp
  void look_at(FileId id, bool after_own_change = false);
  void reload(FileId id, std::uint64_t offset);
  Sighting survey(const File& file, bool certain, bool wants_rest);
  void hear_news();
  void drop_stale();
  Bytes read_at_rest(const File& file, std::uint64_t first, std::uint64_t count);
  Blocks changed_outside(const File& file);
  [[noreturn]] static void fail_shared(const File& file, std::string_view why);

  GuestMemory& ram_;
  Frames& frames_;
  World& world_;
  Views& views_;

  std::map<FileId, File> files_;
  std::map<Handle, Target> handles_;
  std::map<PhysicalAddress, Trap> traps_;
  std::set<FileId> unsaved_;  ///< The watched files that have twins.
  std::set<FileId> stale_;    ///< Those that others may have changed under their blocks.
  std::size_t watched_ = 0;
  std::size_t backlog_ = 0;
  std::size_t to_drain_ = 0;
  std::int64_t tick_blocks_ = 0;  ///< The backlog when the tick in hand began.
  Duration reload_time_{};        ///< The longest since the last tick.
  std::int64_t heard_ = 0;        ///< The number of the last news.
  bool news_wanted_ = false;
  Instant next_tick_ = kNever;
};

}  // namespace twinvm::process
