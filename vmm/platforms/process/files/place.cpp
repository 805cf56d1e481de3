#include "platforms/process/files/place.h"

#include <charconv>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/self.h"
#include "platforms/process/terminals/control.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kMostRedirections = 40;

/// Opening /dev/stdin and its like must not make a second reader, which would miss what a rollback
/// has put back.
bool can_share(const Description& description, const Request& request) {
  const auto access = request.args[0] & O_ACCMODE;
  return request.op == Op::open && !description.as<WorldFile>()->is_storage() &&
         (access == O_WRONLY || description.readable()) &&
         (access == O_RDONLY || description.writable());
}

/// On the host, an id of the guest's may be that of some other process, or of none.
std::optional<SelfPath> below_process(Call& call, std::string_view path) {
  constexpr std::string_view kProc = "/proc/";
  if (!path.starts_with(kProc)) return std::nullopt;
  path.remove_prefix(kProc.size());
  int id = 0;
  const char* end = std::from_chars(path.begin(), path.end(), id).ptr;
  if (end != path.end() && *end != '/') return std::nullopt;
  if (call.tree().find(id) != nullptr) return SelfPath{{end, path.end()}, id};
  const Thread* thread = call.in_version_1() ? nullptr : call.tree().scheduler.find(id);
  if (thread == nullptr) return std::nullopt;
  return SelfPath{"task/" + std::string{path}, thread->process->id()};
}

/// Where the World has stopped with kLeadsToSelf.
Location go_on_from(Call& call, std::string below) {
  if (!call.in_version_1() && below.starts_with(kOfAnotherId)) {
    const std::string path = "/proc/" + below.substr(kOfAnotherId.size());
    if (auto own = below_process(call, path)) return *own;
    throw Refusal{ENOENT};
  }
  if (below.starts_with('/')) below.insert(0, "task/" + std::to_string(call.thread_id()));
  return SelfPath{std::move(below)};
}

}  // namespace

Location locate(Call& call, int directory, const std::string& path) {
  if (path.starts_with('/')) {
    if (auto below = below_process(call, path)) return *below;
    if (const auto terminal = terminal_at(call, path)) return *terminal;
    return WorldPath{Handle::none, path};
  }
  if (directory == AT_FDCWD) return WorldPath{call.files().working_directory(), path};
  const Description& start = call.files().at(directory);
  if (path.empty()) return OpenDescriptor{directory};
  if (const auto* file = start.as<WorldFile>()) return WorldPath{file->handle, path};
  if (const auto* entry = start.as<SelfEntry>()) {
    const bool of_thread = entry->thread != 0 && !call.in_version_1();
    return SelfPath{
        (of_thread ? "task/" + std::to_string(entry->thread) + '/' : "") + entry->path + '/' + path,
        entry->process};
  }
  throw Refusal{ENOTDIR};
}

bool is_proc(const Place& place) {
  const auto* named = std::get_if<WorldPath>(&place.location);
  return named != nullptr && (named->path == "/proc" || named->path == "/proc/");
}

Place place_of(Call& call, int directory, const std::string& path, int flags) {
  if (path.empty() && (flags & AT_EMPTY_PATH) == 0) throw Refusal{ENOENT};
  return {locate(call, directory, path), (flags & AT_SYMLINK_NOFOLLOW) == 0};
}

Place by_path(Call& call, std::size_t index, int flags) {
  return place_of(call, AT_FDCWD, call.path(call.pointer(index)), flags);
}

Place by_directory(Call& call, std::size_t index, int flags) {
  const bool omitted = call.arg(index + 1) == 0 && (flags & AT_EMPTY_PATH) != 0;
  return place_of(call, call.arg<int>(index), omitted ? "" : call.path(call.pointer(index + 1)),
                  flags);
}

Place by_descriptor(Call& call, std::size_t index) {
  return {OpenDescriptor{call.arg<int>(index)}};
}

Answer ask(Call& call, const Place& place, Request request) {
  Location location = place.location;
  for (int redirections = 0; redirections < kMostRedirections; ++redirections) {
    if (const auto* self = std::get_if<SelfPath>(&location)) {
      auto found = walk_self(call, *self, place.follow);
      if (auto* entry = std::get_if<SelfEntry>(&found)) return {.own = {{std::move(*entry)}}};
      location = std::get<Location>(std::move(found));
    } else if (const auto* terminal = std::get_if<TerminalEnd>(&location)) {
      return {.own = {{*terminal}}};
    } else if (const auto* open = std::get_if<OpenDescriptor>(&location)) {
      const Description& description = owner_of_entry(call, open->process).files.at(open->fd);
      const auto* file = description.as<WorldFile>();
      if (file == nullptr || can_share(description, request)) return {.own = description};
      location = WorldPath{file->handle, ""};
    } else {
      request.handle = std::get<WorldPath>(location).start;
      request.path = std::get<WorldPath>(location).path;
      Reply reply = call.world().call(request);
      if (reply.result != kLeadsToSelf) return {std::move(reply)};
      location = go_on_from(call, std::string{text_of(reply.data)});
    }
  }
  throw Refusal{ELOOP};
}

Answer ask_about(Call& call, const Place& place, Request request) {
  if (!place.follow) request.args[0] |= AT_SYMLINK_NOFOLLOW;
  return ask(call, place, std::move(request));
}

}  // namespace twinvm::process
