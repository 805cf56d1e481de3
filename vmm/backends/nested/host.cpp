#include "backends/nested/host.h"

#include <fcntl.h>

#include <sstream>

#include "backends/nested/protocol.h"
#include "base/error.h"
#include "base/units.h"

namespace twinvm::nested {

// A file marks the nested host, because the environment belongs to the guest.
bool inside() { return ::access(kHandoverFolder, F_OK) == 0; }

bool runs_lone_guest() { return ::access(kLoneGuestMark, F_OK) == 0; }

int relaunch(Job job) {
  std::istringstream words{std::string{text_of(read_file("/proc/self/cmdline"))}};
  for (std::string word; std::getline(words, word, '\0');) job.arguments.push_back(word);
  job.arguments.at(0) = std::filesystem::read_symlink("/proc/self/exe");
  return run(job);
}

Fd handed_over(std::string_view name) {
  const std::filesystem::path note = std::filesystem::path{kHandoverFolder} / name;
  if (!std::filesystem::exists(note)) return {};
  Fd fd{static_cast<int>(parse_number(text_of(read_file(note))))};
  checked(::fcntl(fd.get(), F_SETFD, FD_CLOEXEC), name);
  return fd;
}

}  // namespace twinvm::nested
