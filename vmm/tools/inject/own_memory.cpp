#include "tools/inject/own_memory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <fstream>

#include "base/address.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/finally.h"

namespace twinvm::inject {

std::vector<std::uint64_t> heap_pages(pid_t process) {
  constexpr std::uint64_t kPresent = 1ULL << 63;
  const Fd pagemap{::open(fmt::format("/proc/{}/pagemap", process).c_str(), O_RDONLY | O_CLOEXEC)};
  std::ifstream maps{fmt::format("/proc/{}/maps", process)};
  std::vector<std::uint64_t> pages;
  std::uint64_t after_guard = 0;
  for (std::string line; std::getline(maps, line);) {
    const std::uint64_t start = std::stoull(line, nullptr, 16);
    const std::uint64_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    if (line.find(" ---p ") != std::string::npos && end - start == kPageSize) after_guard = end;
    const bool named = line.find_first_of("/[") != std::string::npos && !line.ends_with("[heap]");
    if (line.find(" rw-p ") == std::string::npos || named || start == after_guard) continue;
    std::vector<std::uint64_t> entries((end - start) / kPageSize);
    if (::pread(pagemap.get(), entries.data(), entries.size() * sizeof entries[0],
                static_cast<off_t>(start / kPageSize * sizeof entries[0])) < 0)
      return {};
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if ((entries[i] & kPresent) != 0) pages.push_back(start + i * kPageSize);
    }
  }
  return pages;
}

std::optional<HeapFlip> flip_in_heap(pid_t process, Random& random) {
  ::kill(process, SIGSTOP);
  const Finally resume{[&] { ::kill(process, SIGCONT); }};
  siginfo_t change{};
  const int waited =
      TEMP_FAILURE_RETRY(::waitid(P_PID, process, &change, WSTOPPED | WEXITED | WNOWAIT));
  if (waited < 0 || change.si_code != CLD_STOPPED) return std::nullopt;
  const std::vector<std::uint64_t> pages = heap_pages(process);
  if (pages.empty()) return std::nullopt;

  const std::uint64_t page = pages[random() % pages.size()];
  const HeapFlip flip{page + random() % kPageSize, static_cast<unsigned>(random() % CHAR_BIT)};
  const Fd memory = open_file(fmt::format("/proc/{}/mem", process), O_RDWR);
  std::uint8_t byte = 0;
  checked(::pread(memory.get(), &byte, 1, static_cast<off_t>(flip.address)),
          "the monitor's memory");
  byte ^= 1U << flip.bit;
  checked(::pwrite(memory.get(), &byte, 1, static_cast<off_t>(flip.address)),
          "the monitor's memory");
  return flip;
}

}  // namespace twinvm::inject
