// libFuzzer's way into the target that TWINVM_FUZZ names. scripts/fuzz builds and runs it.

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "base/fd.h"
#include "unit/fuzz/targets.h"

namespace twinvm::fuzz {
namespace {

const Target& chosen_target() {
  const char* name = std::getenv("TWINVM_FUZZ");
  const auto found = std::ranges::find(targets(), name != nullptr ? name : "", &Target::name);
  if (found != targets().end()) return *found;
  for (const Target& target : targets()) fmt::print("{}\n", target.name);
  std::exit(0);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

/// Puts the seeds into the corpus, which is the last argument.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::vector<Bytes> seeds = chosen_target().seeds();
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  for (std::size_t i = 0; i < seeds.size() && is_directory(corpus); ++i) {
    const auto path = corpus / fmt::format("seed-{}", i);
    write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), seeds[i], path.native());
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Target& target = chosen_target();
  target.takes({data, size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)

}  // namespace twinvm::fuzz
