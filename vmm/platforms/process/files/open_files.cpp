#include "platforms/process/files/open_files.h"

namespace twinvm::process {

ObjectId OpenFiles::add(Description description) {
  if (const auto* file = description.as<WorldFile>()) hold(file->handle);
  if (const auto end = description.inflow()) ++pipe(*end).readers;
  if (const auto end = description.outflow()) ++pipe(*end).writers;
  const ObjectId id = description.id = make_id();
  index(descriptions_[id] = std::move(description));
  references_[id] = 1;
  return id;
}

std::optional<Description> OpenFiles::drop(ObjectId id) {
  if (--references_.at(id) > 0) return std::nullopt;
  if (const auto* list = at(id).as<WatchList>()) {
    while (!list->watches.empty()) unwatch(id, list->watches.begin()->first);
  }
  std::vector<Watcher> own;
  for (auto next = watchers_.lower_bound({id}); next != watchers_.end() && next->subject == id;
       ++next) {
    own.push_back(*next);
  }
  for (const Watcher& watcher : own) {
    // Version 1 left the watches on it until the next epoll_ctl.
    if (version_ != 1) unwatch(watcher.list, watcher.key);
  }
  references_.erase(id);
  signal_sources_.erase(id);
  return std::move(descriptions_.extract(id).mapped());
}

Description* OpenFiles::find(ObjectId id) {
  const auto found = descriptions_.find(id);
  return found == descriptions_.end() ? nullptr : &found->second;
}

PipeEnd OpenFiles::make_pipe() {
  pipes_[next_id_] = {};
  return {make_id()};
}

void OpenFiles::leave(PipeEnd end, unsigned Pipe::*users) {
  Pipe& shared = pipe(end);
  --(shared.*users);
  ++shared.transfers;
  if (shared.readers + shared.writers == 0) pipes_.erase(end.pipe);
}

std::int64_t OpenFiles::release(World& world, Handle handle, bool keep_locks) {
  if (--holds_.at(handle) > 0) return 0;
  holds_.erase(handle);
  if (is_segment(handle)) return 0;
  if (const auto gone = sealable.extract(handle)) {
    const auto is_same = [&](const auto& entry) { return entry.second == gone.mapped(); };
    if (std::ranges::none_of(sealable, is_same)) seals.erase(gone.mapped());
  }
  const std::int64_t way = keep_locks && version_ != 1 ? kKeepLocks : 0;
  return world.call({.op = Op::close, .handle = handle, .args = {way}}).result;
}

std::vector<ObjectId> OpenFiles::announce(SignalSet signals) {
  std::vector<ObjectId> wanting;
  for (const ObjectId id : signal_sources_) {
    if ((at(id).as<SignalSource>()->wanted & signals) == 0) continue;
    ++at(id).transfers;
    wanting.push_back(id);
  }
  return wanting;
}

auto OpenFiles::watchers_for(ObjectId list, WatchList::Key key) -> std::vector<Watcher> {
  std::vector<Watcher> all{{key.first, list, key}};
  if (const Description* watched = find(key.first)) {
    for (const ObjectId subject : watched->subjects()) all.push_back({subject, list, key});
  }
  return all;
}

void OpenFiles::watch(ObjectId list, WatchList::Key key, WatchList::Watch watch) {
  at(list).as<WatchList>()->watches[key] = watch;
  at(list).as<WatchList>()->candidates.insert(key);
  for (const Watcher& watcher : watchers_for(list, key)) watchers_.insert(watcher);
}

void OpenFiles::unwatch(ObjectId list, WatchList::Key key) {
  for (const Watcher& watcher : watchers_for(list, key)) watchers_.erase(watcher);
  at(list).as<WatchList>()->watches.erase(key);
  at(list).as<WatchList>()->candidates.erase(key);
}

void OpenFiles::for_each_affected(ObjectId object, const std::function<void(ObjectId)>& visit) {
  visit(object);
  for (auto next = watchers_.lower_bound({object});
       next != watchers_.end() && next->subject == object; ++next) {
    Description* list = find(next->list);
    if (list == nullptr || !list->as<WatchList>()->watches.contains(next->key)) continue;
    list->as<WatchList>()->candidates.insert(next->key);
    ++list->transfers;
    for_each_affected(next->list, visit);
  }
}

void OpenFiles::index(const Description& description) {
  if (description.as<SignalSource>() != nullptr) signal_sources_.insert(description.id);
}

void OpenFiles::index() {
  watchers_.clear();
  signal_sources_.clear();
  for (auto& [id, description] : descriptions_) description.id = id;
  for (auto& [id, description] : descriptions_) {
    index(description);
    auto* list = description.as<WatchList>();
    if (list == nullptr) continue;
    for (const auto& [key, watch] : list->watches) {
      for (const Watcher& watcher : watchers_for(id, key)) watchers_.insert(watcher);
      if (version_ == 1) list->candidates.insert(key);
    }
  }
}

}  // namespace twinvm::process
