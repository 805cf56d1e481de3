#include "tools/campaign/judge.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/child.h"
#include "base/error.h"
#include "base/private_file.h"
#include "tools/campaign/outputs.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

constexpr std::chrono::seconds kJudgesTime = 5min;

std::uint64_t end_of(const Pieces& pieces) {
  return pieces.empty() ? 0 : pieces.rbegin()->first + pieces.rbegin()->second.size();
}

void write_copy(const std::filesystem::path& path, const Pieces& pieces) {
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
  for (const auto& [offset, bytes] : pieces) {
    checked(::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), path.native());
    write_all(file.get(), bytes, path.native());
  }
}

/// The command's exit status. What the guest made never becomes part of a command or of a path.
int consult(const std::string& command, const std::string& name, const Pieces& golden,
            const Pieces& faulty, bool quiet) {
  const TemporaryFolder folder;
  write_copy(folder / "golden", golden);
  write_copy(folder / "faulty", faulty);

  const Fd null = open_file("/dev/null", O_RDWR);
  const int messages = quiet ? null.get() : STDERR_FILENO;
  const std::string line = command.substr(0, command.find_last_not_of(" \t\r\n") + 1) + " \"$@\"";
  Launch launch{
      .arguments = {"/bin/sh", "-c", line, "judge", folder / "golden", folder / "faulty"},
      .descriptors = {
          {STDIN_FILENO, null.get()}, {STDOUT_FILENO, null.get()}, {STDERR_FILENO, messages}}};
  launch.environment.push_back("TWINVM_OUTPUT=" + printable(name));
  const std::optional<int> ending = Child{launch}.wait_until(Clock::now() + kJudgesTime);
  if (!ending) fail("the judge gave no answer in {} s", kJudgesTime.count());
  const int answer = shell_status(*ending);
  if (answer >= status::kCannotRun) {
    fail("the judge '{}' could not run or was killed: it ended with status {}", command, answer);
  }
  return answer;
}

}  // namespace

experiment::Judge command_judge(const std::string& command) {
  return [command](const experiment::Output& golden, const experiment::Output& faulty) {
    // A fault can move a write to an offset that no file could hold.
    constexpr std::uint64_t kMostGrowth = kGiB;
    if (golden.exit_status != faulty.exit_status) return false;
    return std::ranges::all_of(deviations(golden, faulty), [&](const Deviation& deviation) {
      const Pieces& right = written_to(golden, deviation.name);
      const Pieces& wrong = written_to(faulty, deviation.name);
      return end_of(wrong) <= end_of(right) + kMostGrowth &&
             consult(command, deviation.name, right, wrong, true) == 0;
    });
  };
}

void try_judge(const std::string& command, const experiment::Output& golden) {
  const bool other = !golden.written.empty() && !golden.written.contains("stdout");
  const std::string name = other ? golden.written.begin()->first : "stdout";
  const Pieces& right = written_to(golden, name);
  if (const int answer = consult(command, name, right, right, false); answer != 0) {
    fail("the judge '{}' rejects the golden run's own {}, with status {}", command, printable(name),
         answer);
  }
}

}  // namespace twinvm::campaign
