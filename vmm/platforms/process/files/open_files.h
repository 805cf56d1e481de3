#pragma once

#include <functional>
#include <map>
#include <set>

#include "platforms/process/files/description.h"
#include "platforms/process/memory/file_id.h"

namespace twinvm::process {

/// The open file descriptions of all processes, and the pipes and handles behind them.
class OpenFiles {
 public:
  /// `version` is the guest's.
  explicit OpenFiles(const std::uint32_t& version) : version_(version) {}

  ObjectId make_id() { return next_id_++; }

  /// Each descriptor, and each message that carries one, is a reference. A new one has one.
  ObjectId add(Description description);
  void refer(ObjectId id) { ++references_.at(id); }
  /// Returns the description if that was the last reference. The caller then closes its object.
  std::optional<Description> drop(ObjectId id);
  Description& at(ObjectId id) { return descriptions_.at(id); }
  /// Null if the description has been closed.
  Description* find(ObjectId id);
  /// Whether closing one descriptor of this file would leave its handle open.
  bool is_shared(ObjectId id, Handle handle) const {
    return references_.at(id) > 1 || holds_.at(handle) > 1;
  }

  PipeEnd make_pipe();
  Pipe& pipe(PipeEnd end) { return pipes_.at(end.pipe); }
  void leave(PipeEnd end, unsigned Pipe::*users);

  /// A handle stays open while it is held. Each description holds its own, and so may a mapping.
  /// `release` returns the result of closing it, or 0. Normally that leaves record locks alone.
  void hold(Handle handle) { ++holds_[handle]; }
  std::int64_t release(World& world, Handle handle, bool keep_locks = true);

  /// Tells the signalfds that these signals have come. Returns those that want one.
  std::vector<ObjectId> announce(SignalSet signals);

  // ---- epoll

  void watch(ObjectId list, WatchList::Key key, WatchList::Watch watch);
  void unwatch(ObjectId list, WatchList::Key key);
  /// Visits an object that has changed and the lists that watch it, and makes candidates there.
  void for_each_affected(ObjectId object, const std::function<void(ObjectId)>& visit);

  /// The files in memory that can be sealed, by their handles, and their seals.
  std::map<Handle, FileId> sealable;
  std::map<FileId, int> seals;

  /// Works out what is not saved.
  void index();

  void serialize(auto& archive) {
    archive(descriptions_, references_, pipes_, holds_, next_id_);
    since(2, archive, sealable, seals);
  }

 private:
  struct Watcher {
    ObjectId subject = 0;
    ObjectId list = 0;
    WatchList::Key key;

    auto operator<=>(const Watcher&) const = default;
  };

  void index(const Description& description);
  std::vector<Watcher> watchers_for(ObjectId list, WatchList::Key key);

  const std::uint32_t& version_;
  std::map<ObjectId, Description> descriptions_;
  std::map<ObjectId, unsigned> references_;
  std::map<ObjectId, Pipe> pipes_;
  std::map<Handle, unsigned> holds_;
  ObjectId next_id_ = 1;

  /// Each watch is here under its description, and under the subjects of that.
  std::set<Watcher> watchers_;
  std::set<ObjectId> signal_sources_;
};

}  // namespace twinvm::process
