#include "platforms/process/files/self.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "base/checksum.h"
#include "base/overloaded.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/loader/loader.h"
#include "platforms/process/self_files.h"
#include "platforms/process/terminals/control.h"
#include "platforms/process/tree.h"
#include "world/paths.h"

namespace twinvm::process {
namespace {

struct Row {
  std::string_view name;
  mode_t type = S_IFREG;
  SelfFile file{};
};

constexpr auto kRows = std::to_array<Row>({
    {"auxv", S_IFREG, SelfFile::auxv},
    {"cmdline", S_IFREG, SelfFile::cmdline},
    {"comm"},
    {"cwd", S_IFLNK},
    {"environ", S_IFREG, SelfFile::environ},
    {"exe", S_IFLNK},
    {"fd", S_IFDIR},
    {"maps", S_IFREG, SelfFile::maps},
    {"root", S_IFLNK},
    {"stat", S_IFREG, SelfFile::stat},
    {"statm", S_IFREG, SelfFile::statm},
    {"status", S_IFREG, SelfFile::status},
    {"task", S_IFDIR},
    // Version 1 had none of these.
    {"limits", S_IFREG, SelfFile::limits},
    {"children", S_IFREG, SelfFile::children},
    {"smaps", S_IFREG, SelfFile::smaps},
    {"smaps_rollup", S_IFREG, SelfFile::smaps_rollup},
});

/// What Linux systems have there, and programs count on. Other names are often absent.
constexpr auto kLackedEntries = std::to_array<std::string_view>(
    {"clear_refs", "fdinfo", "map_files", "mem", "pagemap", "personality", "syscall"});

const Row& row_of(std::string_view name) {
  const auto* row = std::ranges::find(kRows, name, &Row::name);
  if (row == kRows.end()) throw Refusal{ENOENT};
  return *row;
}

int number_of(std::string_view name) {
  int number = 0;
  const auto [end, error] = std::from_chars(name.begin(), name.end(), number);
  if (error != std::errc{} || end != name.end()) throw Refusal{ENOENT};
  return number;
}

int descriptor_of(const SelfEntry& link) {
  return number_of(std::string_view{link.path}.substr(link.path.find('/') + 1));
}

SelfEntry top(int process, int thread = 0) {
  return {.type = S_IFDIR, .thread = thread, .process = process};
}

bool exists_in(Call& call, const SelfEntry& directory, const Row& row) {
  if (row.file >= SelfFile::limits && call.in_version_1()) return false;
  return row.name != (directory.thread == 0 ? "children" : "task");
}

SelfEntry look_up(Call& call, const SelfEntry& directory, const std::string& name) {
  Process& process = owner_of_entry(call, directory.process);
  if (directory.path.empty()) {
    if (std::ranges::count(kLackedEntries, name) != 0) call.unsupported("/proc/self/" + name, 0);
    if (!exists_in(call, directory, row_of(name))) throw Refusal{ENOENT};
    return {.path = name,
            .type = row_of(name).type,
            .thread = directory.thread,
            .process = directory.process};
  }
  const int number = number_of(name);
  if (directory.path == "fd") {
    if (!process.files.descriptors().contains(number)) throw Refusal{ENOENT};
    return {.path = "fd/" + name,
            .type = S_IFLNK,
            .thread = directory.thread,
            .process = directory.process};
  }
  if (number != process.id() && process.threads.find(number) == nullptr) throw Refusal{ENOENT};
  return top(directory.process, number);
}

/// Not for /proc/self itself.
SelfEntry parent_of(const SelfEntry& directory) {
  return directory.path.empty()
             ? SelfEntry{.path = "task", .type = S_IFDIR, .process = directory.process}
             : top(directory.process, directory.thread);
}

std::string& thread_name(Call& call, const SelfEntry& entry) {
  Process& process = owner_of_entry(call, entry.process);
  Threads& threads = process.threads;
  if (threads.all().empty()) return process.image.name;
  if (entry.thread == 0 || entry.thread == process.id()) return threads.first().name;
  Thread* thread = threads.find(entry.thread);
  if (thread == nullptr) throw Refusal{ESRCH};
  return thread->name;
}

/// `rest` is empty or starts with a slash.
Location follow_link(Call& call, const SelfEntry& link, const std::string& rest) {
  Process& process = owner_of_entry(call, link.process);
  if (process.life.zombie) throw Refusal{ENOENT};
  if (link.path == "exe") return WorldPath{Handle::none, process.image.path + rest};
  if (link.path == "root") return WorldPath{Handle::none, '/' + rest};
  if (link.path == "cwd") return WorldPath{process.files.working_directory(), '.' + rest};
  const int fd = descriptor_of(link);
  if (rest.empty()) return OpenDescriptor{fd, link.process};
  if (&process == &call.process()) return locate(call, fd, '.' + rest);
  const auto* directory = process.files.at(fd).as<WorldFile>();
  if (directory == nullptr) throw Refusal{ENOTDIR};
  return WorldPath{directory->handle, '.' + rest};
}

std::string path_of(Call& call, Handle handle) {
  const Reply reply = accepted(call.world().call({.op = Op::path_of, .handle = handle}));
  return std::string{text_of(reply.data)};
}

std::string name_of(Call& call, const Description& description) {
  using std::string;
  return std::visit(
      Overloaded{
          [&](const WorldFile& file) { return path_of(call, file.handle); },
          [](const PipeEnd& end) { return "pipe:[" + std::to_string(end.pipe) + ']'; },
          [](const SocketEnd& end) { return "socket:[" + std::to_string(end.in.pipe) + ']'; },
          [](const SocketRef& ref) { return "socket:[" + std::to_string(ref.socket) + ']'; },
          [](const TerminalEnd& end) { return name_of_terminal(end); },
          [](const ProcessHandle&) { return string{"anon_inode:[pidfd]"}; },
          [](const SignalSource&) { return string{"anon_inode:[signalfd]"}; },
          [](const Counter&) { return string{"anon_inode:[eventfd]"}; },
          [](const Ticker&) { return string{"anon_inode:[timerfd]"}; },
          [](const WatchList&) { return string{"anon_inode:[eventpoll]"}; },
          [&](const SelfEntry& entry) {
            string own =
                "/proc/" + std::to_string(entry.process != 0 ? entry.process : call.process_id());
            if (entry.thread != 0) own += "/task/" + std::to_string(entry.thread);
            return entry.path.empty() ? own : own + '/' + entry.path;
          },
      },
      description.object);
}

}  // namespace

Process& owner_of_entry(Call& call, int id) {
  Process* process = id == 0 ? &call.process() : call.tree().find(id);
  if (process == nullptr) throw Refusal{ESRCH};
  return *process;
}

Reply list_processes(Call& call, int& last, std::size_t size) {
  std::vector<world::Listed> entries;
  for (const auto& [id, process] : call.tree().processes) {
    if (id > last && !process->life.gone)
      entries.push_back({id, std::to_string(id), inode_of_self(top(id)), S_IFDIR});
  }
  std::int64_t position = last + 1;
  Reply reply = world::list_from(entries, position, size);
  last = static_cast<int>(position - 1);
  return reply;
}

std::variant<SelfEntry, Location> walk_self(Call& call, const SelfPath& below, bool follow) {
  const std::string& path = below.path;
  SelfEntry entry = top(call.in_version_1() ? 0 : owner_of_entry(call, below.process).id());
  for (std::size_t end = 0; end < path.size();) {
    if (!S_ISDIR(entry.type)) throw Refusal{ENOTDIR};
    const std::size_t start = path.find_first_not_of('/', end);
    if (start == std::string::npos) break;
    end = std::min(path.find('/', start), path.size());
    const std::string name = path.substr(start, end - start);
    const std::string rest = path.substr(end);
    if (name == ".") continue;
    if (name == ".." && entry.path.empty() && entry.thread == 0) {
      return call.in_version_1() ? WorldPath{Handle::none, "/proc" + rest}
                                 : locate(call, AT_FDCWD, "/proc" + rest);
    }
    if (entry.path.empty() && !call.in_version_1() && world::is_about_the_host(name + rest)) {
      return WorldPath{Handle::none, fmt::format("/proc/self/{}{}", name, rest)};
    }
    entry = name == ".." ? parent_of(entry) : look_up(call, entry, name);
    if (S_ISLNK(entry.type) && (follow || !rest.empty())) return follow_link(call, entry, rest);
  }
  return entry;
}

std::string read_self(Call& call, const SelfEntry& entry) {
  if (entry.path == "comm") return thread_name(call, entry) + '\n';
  Process& process = owner_of_entry(call, entry.process);
  if (S_ISREG(entry.type)) return describe(process, row_of(entry.path).file, entry.thread);
  if (process.life.zombie) throw Refusal{ENOENT};
  if (entry.path == "exe") return process.image.path;
  if (entry.path == "root") return "/";
  if (entry.path == "cwd") return path_of(call, process.files.working_directory());
  return name_of(call, process.files.at(descriptor_of(entry)));
}

std::vector<world::Listed> list_self(Call& call, const SelfEntry& directory) {
  std::vector<world::Listed> entries{{-2, ".", inode_of_self(directory), S_IFDIR},
                                     {-1, "..", inode_of_self(parent_of(directory)), S_IFDIR}};
  const auto add = [&](std::int64_t position, const std::string& name) {
    const SelfEntry entry = look_up(call, directory, name);
    entries.push_back({position, name, inode_of_self(entry), entry.type});
  };
  if (directory.path == "fd") {
    // Positions by number stay put while the guest closes what it has listed.
    for (const auto& entry : owner_of_entry(call, directory.process).files.descriptors())
      add(entry.first, std::to_string(entry.first));
  } else if (directory.path == "task") {
    for (const auto& [id, thread] : owner_of_entry(call, directory.process).threads.all()) {
      if (!thread.ended) add(id, std::to_string(id));
    }
  } else {
    for (const Row& row : kRows) {
      if (exists_in(call, directory, row)) add(&row - kRows.data(), std::string{row.name});
    }
  }
  for (world::Listed& entry : entries) entry.position += 2;
  return entries;
}

bool is_writable_self(const SelfEntry& entry) { return entry.path == "comm"; }

std::int64_t write_self(Call& call, const SelfEntry& entry, ByteView bytes) {
  const std::string_view text = text_of(bytes);
  thread_name(call, entry) = text.substr(0, std::min(text.find('\0'), kLongestThreadName));
  return std::ssize(bytes);
}

ino_t inode_of_self(const SelfEntry& entry) {
  return static_cast<std::uint32_t>(
      checksum(bytes_of_text(entry.path),
               entry.thread + (std::uint64_t{static_cast<std::uint32_t>(entry.process)} << 32)));
}

}  // namespace twinvm::process
