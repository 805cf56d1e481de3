#include "world/inheritance.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/fd.h"

namespace twinvm::world {

std::vector<int> inherited_descriptors() {
  std::error_code error;
  const std::filesystem::directory_iterator listing{"/proc/self/fd", error};
  if (error) fail("/proc must be mounted: /proc/self/fd: {}", error.message());
  std::vector<int> inherited;
  for (const auto& entry : listing) {
    const int fd = std::stoi(entry.path().filename());
    if (::fcntl(fd, F_GETFD) == 0) inherited.push_back(fd);
  }
  std::ranges::sort(inherited);
  return inherited;
}

void plug_descriptor(int fd) {
  Fd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  if (null.get() == fd) {
    null.release();
  } else if (null) {
    ::dup3(null.get(), fd, O_CLOEXEC);
  }
}

}  // namespace twinvm::world
