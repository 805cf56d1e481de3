#include "world/holders.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

namespace twinvm::world {
namespace {

namespace fs = std::filesystem;

/// Processes come and go meanwhile, and those of other users are closed to us.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator next{folder, error}; !error && next != end(next);
       next.increment(error)) {
    entries.push_back(next->path());
  }
  return entries;
}

/// It does not ask a file server, which may be gone.
std::optional<Identity> identity_behind(const fs::path& link) {
  struct statx status {};
  if (::statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &status) < 0) return {};
  return Identity{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
}

void read_descriptors(const fs::path& process, std::map<Identity, Holders>& files) {
  for (const fs::path& link : entries_of(process / "fd")) {
    const auto found = files.find(identity_behind(link).value_or(Identity{}));
    struct stat status {};
    if (found == files.end() || ::lstat(link.c_str(), &status) < 0) continue;
    // A mere place in the tree, as a standby holds, gives no access.
    if ((status.st_mode & (S_IRUSR | S_IWUSR)) == 0) continue;
    Holders& holders = found->second;
    holders.open = true;
    holders.writing = holders.writing || (status.st_mode & S_IWUSR) != 0;
    // Another TwinVM keeps its guest's mappings out of sight.
    if (identity_behind(process / "exe") == identity_behind("/proc/self/exe")) {
      holders.mappers.push_back(process);
    }
  }
}

void read_mappings(const fs::path& process, std::map<Identity, Holders>& files,
                   const std::multimap<ino_t, Identity>& by_inode) {
  std::ifstream maps{process / "maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find("s ") != line.find(' ') + 4) continue;
    std::string range, rights, offset;
    unsigned major_number = 0, minor_number = 0;
    char colon = 0;
    ino_t inode = 0;
    std::istringstream{line} >> range >> rights >> offset >> std::hex >> major_number >> colon >>
        minor_number >> std::dec >> inode;
    for (auto [next, last] = by_inode.equal_range(inode); next != last; ++next) {
      Holders& holders = files.at(next->second);
      // Btrfs and overlayfs give another device here than stat does.
      if (next->second.device != makedev(major_number, minor_number) &&
          line.find('/' + holders.name) == std::string::npos) {
        continue;
      }
      holders.open = true;
      holders.writing = holders.writing || rights[1] == 'w';
      holders.mappers.push_back(process);
    }
  }
}

bool thread_runs(const fs::path& thread) {
  std::string status;
  std::getline(std::ifstream{thread / "stat"}, status, '\0');
  return status.find(") R", status.rfind(')')) != std::string::npos;
}

}  // namespace

void find_holders(std::map<Identity, Holders>& files) {
  std::multimap<ino_t, Identity> by_inode;
  for (const auto& [identity, holders] : files) by_inode.emplace(identity.inode, identity);
  std::error_code error;
  const fs::path self = fs::read_symlink("/proc/self", error);
  for (const fs::path& process : entries_of("/proc")) {
    const std::string name = process.filename();
    if (name == self || name.find_first_not_of("0123456789") != std::string::npos) continue;
    read_descriptors(process, files);
    read_mappings(process, files, by_inode);
  }
}

bool any_runs(const std::vector<std::string>& processes) {
  return std::ranges::any_of(processes, [](const fs::path& process) {
    return std::ranges::any_of(entries_of(process / "task"), thread_runs);
  });
}

}  // namespace twinvm::world
