#include "simulation/disk.h"

#include "simulation/scheduler.h"

namespace twinvm::simulation {

void CheckpointDisk::save(const Still& still, const ToyWorld& world) {
  using durable::Kind;
  const Kind kind = !tracker_ || files_.empty() || dice_.chance(0.2) ? Kind::full : Kind::step;
  if (!tracker_) tracker_.emplace(dice_.one_of<Duration>({-1s, 1s}));
  tracker_->look(still);
  PagePool pool;
  const std::vector<StoredPage> pages = tracker_->copy(still, kind, pool);
  std::vector<state::PageView> views;
  views.reserve(pages.size());
  for (const StoredPage& page : pages) views.push_back({page.number, page.sum, page.bytes()});
  const durable::Checkpoint checkpoint{{.number = files_.size() + 1,
                                        .parent = kind == Kind::full ? 0 : files_.size(),
                                        .digest = tracker_->digest()},
                                       std::make_shared<state::Origin>(),
                                       still.state()};
  File file{.full = kind == Kind::full, .traffic = world.traffic};
  durable::write_checkpoint(state::sink_of(file.bytes), checkpoint, {}, views);
  files_.push_back(std::move(file));
  tracker_->saved(kind);
}

bool CheckpointDisk::crash() {
  tracker_.reset();
  if (files_.empty() || dice_.chance(0.5)) return false;
  Bytes& bytes = files_.back().bytes;
  const std::size_t at = dice_.below(bytes.size());
  if (dice_.chance(0.5)) {
    bytes.resize(at);
  } else {
    std::ranges::fill(ByteSpan{bytes}.subspan(at, std::min<std::size_t>(512, bytes.size() - at)),
                      0x5a);
  }
  return true;
}

durable::CheckpointReader CheckpointDisk::open(const File& file) {
  return {state::source_of(file.bytes), "a checkpoint"};
}

void CheckpointDisk::read(const File& file,
                          const std::function<void(const state::PageView&)>& take) {
  durable::CheckpointReader reader = open(file);
  world::Attachments::Blocks none;
  reader.read_attachments(none);
  reader.read_pages(take);
}

std::function<void(Replica&)> CheckpointDisk::resume(ToyWorld& world) {
  try {
    if (!files_.empty()) read(files_.back(), [](const state::PageView&) {});
  } catch (const state::Damaged&) {
    files_.pop_back();
  }
  if (files_.empty()) return {};
  world.traffic = files_.back().traffic;
  return [this](Replica& replica) {
    const durable::Checkpoint last = open(files_.back()).checkpoint();
    durable::Loader loader{replica, last};
    auto file = files_.end() - 1;
    while (!file->full) --file;
    for (; file != files_.end(); ++file)
      read(*file, std::bind_front(&durable::Loader::put, &loader));
    loader.finish();
  };
}

}  // namespace twinvm::simulation
