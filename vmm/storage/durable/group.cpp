#include "storage/durable/group.h"

#include <fcntl.h>

#include "base/format/serial.h"

namespace twinvm::durable {
namespace {

constexpr std::string_view kPreparedMark = ".prepared";
constexpr std::string_view kWholeMark = ".group";
constexpr state::Tag kMark = state::tag("grup");

GroupMark read_mark(const Path& path) {
  const Bytes bytes = read_file(path);
  state::Reader reader{state::source_of(bytes), state::Content::checkpoint, path};
  GroupMark mark;
  deserialise_as(reader.version(), reader.expect(kMark), mark);
  return mark;
}

/// Removing the decider's mark is what keeps it from being renamed later.
bool is_decided(const GroupMark& mark) {
  const Directory decider{mark.decider};
  const Path prepared = numbered_file(decider.path(), mark.id, kPreparedMark);
  const std::string what =
      "cannot tell whether the group's last checkpoint is whole: " + mark.decider;
  if (!decider.was_used()) fail("{} is missing", what);
  if (::unlink(prepared.c_str()) < 0 && errno != ENOENT) fail_errno(what);
  sync_folder(decider.path());
  return exists(numbered_file(decider.path(), mark.id, kWholeMark));
}

}  // namespace

void mark_prepared(const Directory& directory, const GroupMark& mark) {
  const Path draft = directory.path() / "group.part";
  const Fd file = create_private(draft);
  state::Writer writer{state::sink_of(file.get(), draft), state::Content::checkpoint};
  writer.write(kMark, serialise(mark));
  writer.finish();
  sync_file(file, draft);
  rename(draft, numbered_file(directory.path(), mark.id, kPreparedMark));
  sync_folder(directory.path());
}

void mark_whole(const Directory& directory, std::uint64_t id) {
  const Path whole = numbered_file(directory.path(), id, kWholeMark);
  checked(::rename(numbered_file(directory.path(), id, kPreparedMark).c_str(), whole.c_str()),
          "the group's checkpoint was called off");
  sync_folder(directory.path());
}

bool is_in_group(const Directory& directory) {
  return !numbered_files(directory.path(), kPreparedMark).empty() ||
         !numbered_files(directory.path(), kWholeMark).empty();
}

std::optional<GroupMark> settle_group(const Directory& directory) {
  for (const auto& [id, path] : numbered_files(directory.path(), kPreparedMark)) {
    if (is_decided(read_mark(path))) {
      mark_whole(directory, id);
    } else {
      remove(path);
    }
  }
  std::map<std::uint64_t, GroupMark> whole;
  for (const auto& [id, path] : numbered_files(directory.path(), kWholeMark)) {
    GroupMark mark = read_mark(path);
    whole.emplace(mark.number, std::move(mark));
  }
  for (; whole.size() > 1; whole.erase(whole.begin()))
    remove(numbered_file(directory.path(), whole.begin()->second.id, kWholeMark));
  return whole.empty() ? std::nullopt : std::optional{whole.begin()->second};
}

std::optional<std::uint64_t> oldest_marked(const Directory& directory) {
  std::optional<std::uint64_t> oldest;
  for (const std::string_view kind : {kPreparedMark, kWholeMark}) {
    for (const auto& [id, path] : numbered_files(directory.path(), kind))
      oldest = std::min(read_mark(path).number, oldest.value_or(UINT64_MAX));
  }
  return oldest;
}

}  // namespace twinvm::durable
