#include "support/product.h"

#include <algorithm>

namespace twinvm::test {
namespace {

testing::AssertionResult same_text(std::string_view name, const std::string& expected,
                                   const std::string& actual) {
  if (expected == actual) return testing::AssertionSuccess();
  constexpr std::size_t kContext = 60;
  const std::size_t at = std::ranges::mismatch(expected, actual).in1 - expected.begin();
  const std::size_t from = at - std::min(at, kContext);
  return testing::AssertionFailure()
         << name << " differs at byte " << at << ":\n  expected "
         << testing::PrintToString(expected.substr(from, 3 * kContext)) << " of " << expected.size()
         << " bytes\n  but got  " << testing::PrintToString(actual.substr(from, 3 * kContext))
         << " of " << actual.size() << " bytes";
}

}  // namespace

std::string twinvm_binary() { return TWINVM_BUILD_DIR "/twinvm"; }

std::string guest_program(std::string_view name) {
  return std::filesystem::path{TWINVM_BUILD_DIR "/guest/tests"} / name;
}

std::string source_path(std::string_view relative) {
  return std::filesystem::path{TWINVM_SOURCE_DIR} / relative;
}

Command under_exec(Command command, const Arguments& options) {
  Arguments prefix{twinvm_binary(), "exec"};
  prefix.insert(prefix.end(), options.begin(), options.end());
  prefix.emplace_back("--");
  command.arguments.insert(command.arguments.begin(), prefix.begin(), prefix.end());
  return command;
}

testing::AssertionResult same_outcome(const Outcome& expected, const Outcome& actual) {
  if (expected.status != actual.status) {
    return testing::AssertionFailure() << "expected" << expected << "but got" << actual;
  }
  const testing::AssertionResult out = same_text("stdout", expected.out, actual.out);
  return out ? same_text("stderr", expected.err, actual.err) : out;
}

testing::AssertionResult same_as_native(const Command& command, const Arguments& options) {
  const Outcome native = run(command);
  Outcome guest = run(under_exec(command, options));
  // What TwinVM said helps to explain a wrong status.
  if (guest.status == native.status) guest.err = without_own_lines(guest.err);
  return same_outcome(native, guest);
}

std::string without_own_lines(std::string_view err) {
  std::string kept;
  while (!err.empty()) {
    const std::string_view line = err.substr(0, std::min(err.find('\n'), err.size() - 1) + 1);
    if (!line.starts_with("twinvm: ")) kept += line;
    err.remove_prefix(line.size());
  }
  return kept;
}

}  // namespace twinvm::test
