#include "platforms/process/files/place.h"

#include <charconv>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/self.h"
#include "platforms/process/process.h"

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

/// On the host, the id of one of the guest's threads may be that of some other process.
std::optional<std::string> below_thread(Call& call, std::string_view path) {
  constexpr std::string_view kProc = "/proc/";
  if (call.in_version_1() || !path.starts_with(kProc)) return std::nullopt;
  path.remove_prefix(kProc.size());
  int id = 0;
  const char* end = std::from_chars(path.begin(), path.end(), id).ptr;
  if ((end != path.end() && *end != '/') || call.process().threads.find(id) == nullptr) {
    return std::nullopt;
  }
  return "task/" + std::string{path};
}

}  // namespace

Location locate(Call& call, int directory, const std::string& path) {
  if (path.starts_with('/')) {
    const std::string own = "/proc/" + std::to_string(call.process_id()) + '/';
    if ((path + '/').starts_with(own)) {
      const std::string rest = path.substr(own.size() - 1);
      if (call.in_version_1()) return SelfPath{rest};
      // The World passes some entries through, and its process may have another id by now.
      return WorldPath{Handle::none, "/proc/self" + rest + (rest.empty() ? "/" : "")};
    }
    if (auto below = below_thread(call, path)) return SelfPath{std::move(*below)};
    return WorldPath{Handle::none, path};
  }
  if (directory == AT_FDCWD) return WorldPath{call.files().working_directory(), path};
  const Description& start = call.files().at(directory);
  if (path.empty()) return OpenDescriptor{directory};
  if (const auto* file = start.as<WorldFile>()) return WorldPath{file->handle, path};
  if (const auto* entry = start.as<SelfEntry>()) {
    const bool of_thread = entry->thread != 0 && !call.in_version_1();
    return SelfPath{(of_thread ? "task/" + std::to_string(entry->thread) + '/' : "") + entry->path +
                    '/' + path};
  }
  throw Refusal{ENOTDIR};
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
      auto found = walk_self(call, self->path, place.follow);
      if (auto* entry = std::get_if<SelfEntry>(&found)) return {.own = {{std::move(*entry)}}};
      location = std::get<Location>(std::move(found));
    } else if (const auto* open = std::get_if<OpenDescriptor>(&location)) {
      const Description& description = call.files().at(open->fd);
      const auto* file = description.as<WorldFile>();
      if (file == nullptr || can_share(description, request)) return {.own = description};
      location = WorldPath{file->handle, ""};
    } else {
      request.handle = std::get<WorldPath>(location).start;
      request.path = std::get<WorldPath>(location).path;
      Reply reply = call.world().call(request);
      if (reply.result != kLeadsToSelf) return {std::move(reply)};
      std::string below{text_of(reply.data)};
      if (below.starts_with('/')) below.insert(0, "task/" + std::to_string(call.thread_id()));
      location = SelfPath{std::move(below)};
    }
  }
  throw Refusal{ELOOP};
}

Answer ask_about(Call& call, const Place& place, Request request) {
  if (!place.follow) request.args[0] |= AT_SYMLINK_NOFOLLOW;
  return ask(call, place, std::move(request));
}

}  // namespace twinvm::process
