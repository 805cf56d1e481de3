#include "storage/durable/chain.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/reversed.h"

namespace twinvm::durable {
namespace {

struct CheckpointFile {
  explicit CheckpointFile(const Path& path)
      : file(open_file(path, O_RDONLY)), reader(state::source_of(file.get(), path), path) {}

  void read(const std::function<void(const state::PageView&)>& take) {
    world::Attachments::Blocks unwanted;
    reader.read_attachments(unwanted);
    reader.read_pages(take);
  }

  Fd file;
  CheckpointReader reader;
};

[[noreturn]] void fail_without_checkpoint(const Directory& directory,
                                          const std::vector<std::string>& complaints) {
  const std::string& name = directory.path().native();
  if (!complaints.empty()) {
    fail("{} holds no whole checkpoint: {}", name, fmt::join(complaints, "; "));
  }
  open_file(directory.path(), O_RDONLY | O_DIRECTORY);  // This may have the better reason.
  fail("{} holds no checkpoint", name);
}

}  // namespace

Chain::Chain(const Directory& directory, std::optional<std::uint64_t> only)
    : entries_(directory.list()) {
  if (only) entries_.erase(entries_.upper_bound(*only), entries_.end());
  auto newest = entries_.rbegin();
  while (newest != entries_.rend() && !follow(newest->first)) ++newest;
  if (only && (newest == entries_.rend() || newest->first != *only))
    fail("the group cannot be resumed from its checkpoint: {}", fmt::join(complaints_, "; "));
  if (newest == entries_.rend()) fail_without_checkpoint(directory, complaints_);
  if (newest != entries_.rbegin()) {
    complaints_.push_back(
        fmt::format("resuming from {}, the last whole checkpoint", files_.back().native()));
  }
  last_ = CheckpointFile{files_.back()}.reader.checkpoint();
  if (!last_.origin) last_.origin = CheckpointFile{files_.front()}.reader.checkpoint().origin;
}

/// Returns whether a checkpoint and all that it needs are whole.
bool Chain::follow(std::uint64_t number) {
  files_.clear();
  for (std::optional<std::uint64_t> run; number != 0; number = first_.parent) {
    const std::optional<Header>& header = verify(number);
    if (!header) return false;
    if (header->run != run.value_or(header->run)) {
      complaints_.push_back(fmt::format("{} is of another run than {}", files_.front().native(),
                                        entries_.at(number).path.native()));
      return false;
    }
    run = header->run;
    first_ = *header;
    files_.insert(files_.begin(), entries_.at(number).path);
  }
  return !files_.empty();
}

const std::optional<Header>& Chain::verify(std::uint64_t number) {
  const auto [verdict, is_new] = verified_.try_emplace(number);
  if (!is_new) return verdict->second;
  if (!entries_.contains(number)) {
    complaints_.push_back(fmt::format("checkpoint {} is missing", number));
    return verdict->second;
  }
  const Path& path = entries_.at(number).path;
  try {
    CheckpointFile file{path};
    file.read([](const state::PageView&) {});
    const Header& header = file.reader.checkpoint().header;
    if (header.number == number && header.parent < number) return verdict->second = header;
    complaints_.push_back(fmt::format("{} is really checkpoint {}", path.native(), header.number));
  } catch (const state::Damaged& damage) {
    complaints_.emplace_back(damage.what());
  }
  return verdict->second;
}

world::Attachments::Blocks Chain::attachments() const {
  world::Attachments::Blocks blocks;
  for (const Path& path : files_) CheckpointFile{path}.reader.read_attachments(blocks);
  return blocks;
}

void Chain::for_each_page(const std::function<void(const state::PageView&)>& take) const {
  for (const Path& path : files_) CheckpointFile{path}.read(take);
}

void Chain::load(Replica& replica) const {
  Loader loader{replica, last_};
  for_each_page([&](const state::PageView& page) { loader.put(page); });
  loader.finish();
}

Checkpoint peek(const Directory& directory) {
  const Directory::Entries entries = directory.list();
  std::vector<std::string> complaints;
  std::optional<Checkpoint> latest;
  for (const auto& [number, entry] : Reversed{entries}) {
    if (latest && entry.kind != Kind::full) continue;
    try {
      Checkpoint checkpoint = CheckpointFile{entry.path}.reader.checkpoint();
      const auto origin = checkpoint.origin;
      if (!latest) latest = std::move(checkpoint);
      latest->origin = origin;
      if (origin) return std::move(*latest);
    } catch (const state::Damaged& damage) {
      complaints.emplace_back(damage.what());
    }
  }
  if (!entries.empty() && complaints.empty()) complaints.emplace_back("no full one is left");
  fail_without_checkpoint(directory, complaints);
}

}  // namespace twinvm::durable
