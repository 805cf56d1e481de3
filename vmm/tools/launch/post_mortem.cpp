#include "tools/launch/post_mortem.h"

#include <fcntl.h>

#include <ctime>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/private_file.h"
#include "tools/gdb/core_file.h"

namespace twinvm::launch {

std::string leave_core(std::string path, Replica& wreck, const Guest& guest,
                       const std::string& message, const std::string& evidence) {
  if (lowered(path) == "none") return {};
  // A name that the user did not choose must not replace anything.
  const int flags = path.empty() ? O_EXCL : O_TRUNC;
  if (path.empty()) path = fmt::format("twinvm-{}-{}.core", std::time(nullptr), ::getpid());
  try {
    const std::string report = path + ".txt";
    write_all(create_secret(report, flags).get(),
              bytes_of_text(fmt::format("{}\n\n{}", message, evidence)), report);
    gdb::write_core(create_secret(path, flags), wreck, guest);
    return fmt::format(". The guest is in {}, for gdb, and a report in {}", path, report);
  } catch (const std::exception& error) {
    return fmt::format(". No core file could be left: {}", error.what());
  }
}

}  // namespace twinvm::launch
