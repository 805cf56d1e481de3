// The two ways in which a program starts: from the command line, and through execve.

#include <fcntl.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "platforms/process/families.h"
#include "platforms/process/family/death.h"
#include "platforms/process/files/closing.h"
#include "platforms/process/loader/loader.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr std::string_view kDefaultPath = "/bin:/usr/bin";
constexpr const char* kShell = "/bin/sh";
constexpr std::size_t kLongestWord = 32 * kPageSize;

Words places_to_look(const std::string& name, const Words& environment) {
  if (name.empty() || name.find('/') != std::string::npos) return {name};
  constexpr std::string_view kKey = "PATH=";
  const auto entry = std::ranges::find_if(
      environment, [&](const std::string& variable) { return variable.starts_with(kKey); });
  const std::string_view path =
      entry == environment.end() ? kDefaultPath : std::string_view{*entry}.substr(kKey.size());
  Words places;
  for (std::size_t start = 0; start <= path.size();) {
    const std::string_view folder = path.substr(start, path.find(':', start) - start);
    places.push_back(fmt::format("{}/{}", folder.empty() ? "." : folder, name));
    start += folder.size() + 1;
  }
  return places;
}

Executable open_or_use_shell(Call& call, const std::string& path, Words arguments) {
  try {
    return open_executable(call, AT_FDCWD, path, 0, arguments);
  } catch (const LoadFailure& failure) {
    if (!failure.plain_text) throw;
  }
  arguments.front() = path;
  arguments.insert(arguments.begin(), kShell);
  return open_executable(call, AT_FDCWD, kShell, 0, arguments);
}

Executable search(Call& call, const Words& arguments, const Words& environment) {
  const std::string& name = arguments.front();
  const Words places = places_to_look(name, environment);
  const std::string absent = describe_errno(ENOENT);
  LoadFailure best{ENOENT, places.front() == name ? absent : absent + " in PATH"};
  for (const std::string& place : places) {
    try {
      return open_or_use_shell(call, place, arguments);
    } catch (const LoadFailure& failure) {
      const bool is_there = failure.reason != absent && (failure.error != ENOTDIR || place == name);
      if (is_there) best = failure;
      if (is_there && failure.error != EACCES && failure.error != ENOENT) break;
    }
  }
  throw Error(fmt::format("cannot run {}: {}", name.empty() ? "''" : name, best.reason),
              best.error == ENOENT ? status::kNotFound : status::kCannotRun);
}

/// Reads an array of strings, and takes its size off `room`.
Words read_words(Call& call, VirtualAddress array, std::uint64_t& room) {
  Words words;
  for (; array.value != 0; array += sizeof(VirtualAddress)) {
    const auto word = call.get<VirtualAddress>(array);
    if (word.value == 0) break;
    words.push_back(call.text(word, kLongestWord, E2BIG));
    const std::uint64_t size = words.back().size() + 1 + sizeof word;
    if (size > room) throw Refusal{E2BIG};
    room -= size;
  }
  return words;
}

/// Returns whether the caller is alone now. One that is running goes once its processor stops.
bool end_other_threads(Call& call) {
  Threads& threads = call.process().threads;
  std::vector<Thread*> stopped;
  for (auto& [id, thread] : threads.all()) {
    if (&thread == &call.thread()) continue;
    thread.ended = true;
    if (!thread.loaded) stopped.push_back(&thread);
  }
  for (Thread* thread : stopped) threads.remove(*thread);
  return threads.all().size() == 1;
}

void forget_old_program(Call& call) {
  Process& process = call.process();
  Thread& thread = call.thread();
  process.threads.rename(thread, process.facts.id);
  thread.id_to_clear = thread.robust_list = {};
  thread.signals.stack = {};
  process.signals.forget_handlers();
  process.timers.erase(process.timers.lower_bound(0), process.timers.end());
  process.tree.unsupported.clear();
  process.life.has_executed = true;
  if (process.saved_ids)
    process.saved_ids = {process.facts.effective_user, process.facts.effective_group};
  close_on_exec(process);
  release_vfork_parent(process);
}

/// The path is the argument at `first`, and the two arrays follow it.
Result execute(Call& call, int directory, std::size_t first, int flags) {
  const rlim_t stack = call.process().facts.limits[RLIMIT_STACK].rlim_cur;
  std::uint64_t room = std::clamp<rlim_t>(stack / 4, kLongestWord, 6 * kMiB);
  const std::string path = call.path(call.pointer(first));
  const Words arguments = read_words(call, call.pointer(first + 1), room);
  const Words environment = read_words(call, call.pointer(first + 2), room);
  try {
    const Executable executable = open_executable(call, directory, path, flags, arguments);
    if (!end_other_threads(call)) {
      executable.release(call);
      call.mask_signals_meanwhile(~SignalSet{0});
      return Wait{.objects = {call.process().life.events}};
    }
    load_image(call, executable, environment);
  } catch (const LoadFailure& failure) {
    if (failure.changes_identity) {
      call.tree().end({status::kCannotRun, fmt::format("cannot run {}: {}", path, failure.reason)});
    }
    return -failure.error;
  }
  forget_old_program(call);
  return 0;
}

Result sys_execve(Call& call) { return execute(call, AT_FDCWD, 0, 0); }

Result sys_execveat(Call& call) { return execute(call, call.arg<int>(0), 1, call.arg<int>(4)); }

constexpr auto kExecCalls = std::to_array<SystemCall>({
    {SYS_execve, sys_execve},
    {SYS_execveat, sys_execveat},
});

}  // namespace

void start_first_program(Process& process, const Words& arguments, const Words& environment) {
  Call call{process, process.threads.first(), SYS_execve, {}};
  try {
    load_image(call, search(call, arguments, environment), environment);
  } catch (const Refusal&) {
    throw Error(fmt::format("cannot run {}: its arguments do not fit its stack", arguments.front()),
                status::kCannotRun);
  }
}

SystemCalls exec_calls() { return kExecCalls; }

}  // namespace twinvm::process
