#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace twinvm {

/// TwinVM's own exit statuses. All others are the guest's.
namespace status {
constexpr int kMoved = 122;  ///< The guest goes on on another host.
constexpr int kUnrecovered = 123;
constexpr int kFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;
constexpr int kSignalBase = 128;
}  // namespace status

/// Ends the run. The message is for the user and names the cause.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int exit_status = status::kFailure)
      : std::runtime_error(message), exit_status_(exit_status) {}

  int exit_status() const { return exit_status_; }

 private:
  int exit_status_;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// What strerror says, from any thread.
std::string describe_errno(int error);

/// Throws an Error that reads "WHAT: reason", with the reason taken from errno.
[[noreturn]] void fail_errno(std::string_view what);

/// Passes a system call's result through, or throws if it is negative.
template <class T>
T checked(T result, std::string_view what) {
  if (result < 0) fail_errno(what);
  return result;
}

/// Writes one of TwinVM's own lines to stderr.
void say(std::string_view line);

}  // namespace twinvm
