#include "backends/nested/descriptors.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"

namespace twinvm::nested {
namespace {

using Kind = Descriptor::Kind;
using Identity = std::pair<dev_t, ino_t>;

Identity identity_of(const struct stat& status) { return {status.st_dev, status.st_ino}; }

struct stat status_of(int fd) {
  struct stat status {};
  checked(::fstat(fd, &status), "fstat");
  return status;
}

std::set<int> inheritable() {
  std::set<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    numbers.insert(std::stoi(entry.path().filename()));
  }
  std::erase_if(numbers, [](int fd) { return ::fcntl(fd, F_GETFD) != 0; });
  return numbers;
}

std::optional<int> socket_option(int fd, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  if (::getsockopt(fd, SOL_SOCKET, option, &value, &size) < 0) return std::nullopt;
  return value;
}

Kind two_way_kind(int fd) {
  if (socket_option(fd, SO_ACCEPTCONN) == 1) return Kind::kListener;
  return socket_option(fd, SO_TYPE) == SOCK_STREAM ? Kind::kStream : Kind::kDatagrams;
}

/// The path under which the same file, or a device just like it, can be opened inside.
std::optional<std::string> path_inside(int fd, bool output) {
  std::error_code ignored;
  const std::string path = std::filesystem::read_symlink(path_to_descriptor(fd), ignored);
  for (const char* device : {"/dev/null", "/dev/zero", "/dev/full", "/dev/urandom"}) {
    if (path == device) return path;
  }
  // Other processes may be writing at the shared offset of stdout, which a second open would lose.
  if (output && fd <= STDERR_FILENO) return std::nullopt;
  if (path.starts_with("/proc/") || path.starts_with("/sys/")) return std::nullopt;
  struct stat status {};
  const bool same = ::stat(path.c_str(), &status) == 0 &&
                    identity_of(status) == identity_of(status_of(fd)) &&
                    ::access(path.c_str(), output ? W_OK : R_OK) == 0;
  if (same && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return path;
  return std::nullopt;
}

std::optional<Descriptor> describe_file(int fd, bool output) {
  const auto path = path_inside(fd, output);
  if (!path) return std::nullopt;
  return Descriptor{.kind = Kind::kFile,
                    .numbers = {fd},
                    .path = *path,
                    .flags = ::fcntl(fd, F_GETFL) & (O_ACCMODE | O_APPEND),
                    .offset = ::lseek(fd, 0, SEEK_CUR)};
}

std::optional<Descriptor> describe(int fd, const std::vector<std::string>& arguments) {
  const bool standard = fd <= STDERR_FILENO;
  const int flags = ::fcntl(fd, F_GETFL);
  const bool output = standard ? fd != STDIN_FILENO : (flags & O_ACCMODE) != O_RDONLY;
  if (auto file = describe_file(fd, output)) return file;

  const bool named = std::ranges::any_of(arguments, [&](const std::string& argument) {
    return argument.ends_with(fmt::format("/fd/{}", fd));
  });
  if (!standard && !named && (flags & O_ACCMODE) != O_WRONLY) return std::nullopt;
  Kind kind = output ? Kind::kOutput : Kind::kInput;
  if (standard && ::isatty(fd) != 0) kind = Kind::kTerminal;
  if (!standard && S_ISSOCK(status_of(fd).st_mode)) kind = two_way_kind(fd);
  return Descriptor{.kind = kind, .numbers = {fd}};
}

}  // namespace

std::vector<Descriptor> describe_inherited(const std::vector<std::string>& arguments) {
  std::vector<Descriptor> all;
  for (const int fd : inheritable()) {
    std::optional<Descriptor> next = describe(fd, arguments);
    if (!next) continue;
    // Two descriptors for one pipe or terminal share a channel, which keeps their bytes in order.
    const auto twin = std::ranges::find_if(all, [&](const Descriptor& other) {
      return other.kind == next->kind && other.kind != Kind::kFile &&
             identity_of(status_of(other.numbers[0])) == identity_of(status_of(fd));
    });
    if (twin != all.end()) {
      twin->numbers.push_back(fd);
      continue;
    }
    // There is one terminal inside.
    if (next->kind == Kind::kTerminal &&
        std::ranges::count(all, next->kind, &Descriptor::kind) > 0) {
      next->kind = Kind::kOutput;
    }
    all.push_back(*next);
  }
  return all;
}

Descriptor describe_handover(const std::string& name, const Fd& fd) {
  return {.kind = two_way_kind(fd.get()), .numbers = {fd.get()}, .name = name};
}

Descriptor describe_enclosed(const Fd& fd) {
  const bool output = (::fcntl(fd.get(), F_GETFL) & O_ACCMODE) != O_RDONLY;
  if (const auto file = describe_file(fd.get(), output)) return *file;
  if (socket_option(fd.get(), SO_TYPE) == SOCK_STREAM) return {.kind = Kind::kStream};
  return {.kind = output ? Kind::kOutput : Kind::kInput};
}

}  // namespace twinvm::nested
