#include "backends/nested/wire.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/seal.h"
#include "support/loopback.h"

namespace twinvm::nested {
namespace {

TEST(Wires, DeliverNoFrameWithAFlippedBit) {
  auto [near, far] = socket_pair(SOCK_STREAM);
  Wire sender{std::move(near), {}};
  sender.send(FrameType::kData, 1, bytes_of_text("output"));
  sender.flush();
  Bytes frame(100);
  frame.resize(checked(::read(far.get(), frame.data(), frame.size()), "read"));

  for (std::size_t at = 0; at < frame.size(); ++at) {
    auto [in, out] = socket_pair(SOCK_STREAM);
    Wire receiver{std::move(out), [](FrameType, ChannelId, ByteView) {}};
    Bytes damaged = frame;
    damaged[at] ^= 1;
    write_all(in.get(), damaged, "write");
    Poller poller;
    receiver.watch(poller);
    EXPECT_THROW(poller.wait_until(Clock::now()), LostCopy) << at;
  }
}

}  // namespace
}  // namespace twinvm::nested
