#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "support/scratch.h"
#include "world/host_world.h"

namespace twinvm::test {

inline Request reading(Handle handle, std::int64_t size) {
  return {.op = Op::read, .handle = handle, .args = {size}};
}

inline Request writing(Handle handle, std::string_view text) {
  return {.op = Op::write, .handle = handle, .data = copy_of(bytes_of_text(text))};
}

inline Request opening(std::string path, int flags) {
  return {.op = Op::open, .args = {flags, DEFFILEMODE}, .path = std::move(path)};
}

inline Request closing(Handle handle) { return {.op = Op::close, .handle = handle}; }

inline std::string text(const Reply& reply) { return std::string{text_of(reply.data)}; }

struct HostPipe {
  HostPipe() {
    std::array<int, 2> ends{};
    checked(::pipe2(ends.data(), O_CLOEXEC), "pipe");
    reader = Fd{ends[0]};
    writer = Fd{ends[1]};
  }

  Fd reader;
  Fd writer;
};

class WorldTest : public testing::Test {
 protected:
  WorldTest() : previous_(std::signal(SIGPIPE, SIG_IGN)) {}
  ~WorldTest() override { static_cast<void>(std::signal(SIGPIPE, previous_)); }

  Handle open(std::string_view name, int flags) {
    const Reply reply = world_.call(opening(scratch_ / name, flags));
    if (reply.result < 0) fail("cannot open {}: {}", name, reply.result);
    return Handle{reply.result};
  }

  /// The reply to a request that must be anticipated.
  Reply early(const Request& request) {
    std::optional<Reply> reply = world_.anticipate(request);
    if (!reply) fail("request {} was not anticipated", static_cast<int>(request.op));
    return *reply;
  }

  /// Takes a request all the way, as a pair of healthy replicas does.
  Reply agree(const Request& request) {
    const std::optional<Reply> reply = world_.anticipate(request);
    if (!reply) return world_.call(request);
    world_.confirm(request);
    return *reply;
  }

  bool is_ready(Handle handle, short events) {
    return world_.wait({.interests = {{handle, events}}}, Clock::now());
  }

  Scratch scratch_;
  HostWorld world_{{}};

 private:
  sighandler_t previous_;
};

}  // namespace twinvm::test
