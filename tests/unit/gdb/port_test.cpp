#include "tools/gdb/port.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace twinvm::gdb {
namespace {

TEST(GdbAddress, APortIsOnLoopback) {
  for (const char* address : {"1234", ":1234", "localhost:1234", "127.0.0.1:1234"}) {
    EXPECT_EQ(parse_port(address).value().name(), "127.0.0.1:1234");
  }
  EXPECT_EQ(parse_port("[::1]:1").value().name(), "[::1]:1");
}

TEST(GdbAddress, OtherHostsAndBadPortsAreRefused) {
  for (const char* address :
       {"0.0.0.0:1", "[::]:1", "name.invalid:1", "0", "65536", "localhost:"}) {
    EXPECT_THROW(parse_port(address), Error) << address;
  }
}

TEST(GdbAddress, AnythingElseIsAPath) {
  for (const char* address : {"gdb.sock", "./1234", "/run/a:1"}) EXPECT_FALSE(parse_port(address));
}

}  // namespace
}  // namespace twinvm::gdb
