#include "tools/gdb/packet.h"

#include <gmock/gmock.h>

#include <random>

#include "support/seed.h"

namespace twinvm::gdb {
namespace {

using testing::ElementsAre;
using Kind = Message::Kind;

std::vector<Message> messages_in(std::string_view stream) {
  PacketParser parser;
  std::vector<Message> messages;
  for (const char byte : stream) {
    if (auto message = parser.take(byte)) messages.push_back(std::move(*message));
  }
  return messages;
}

TEST(GdbPackets, AreFoundAmongOtherBytes) {
  EXPECT_THAT(messages_in("+noise$g#67-\x03$#00"),
              ElementsAre(Message{Kind::packet, "g"}, Message{Kind::resend},
                          Message{Kind::interrupt}, Message{Kind::packet, ""}));
}

TEST(GdbPackets, CarryEveryByte) {
  std::string payload;
  for (int byte = 0; byte <= UINT8_MAX; ++byte) payload += static_cast<char>(byte);
  EXPECT_THAT(messages_in(frame(payload)), ElementsAre(Message{Kind::packet, payload}));
  EXPECT_EQ(frame("*").substr(0, 3), "$}\n");
}

TEST(GdbPackets, ThatAreWrongOrTooLongAreGarbled) {
  for (const std::string& bad : {std::string{"$g#68"}, std::string{"$g#zz"}, std::string{"$g#-1"},
                                 frame(std::string(kLargestPacket + 1, 'a'))}) {
    EXPECT_THAT(messages_in(bad), ElementsAre(Message{Kind::garbled}));
  }
}

TEST(GdbPackets, AreFoundAfterAnyGarbage) {
  constexpr std::string_view kAlphabet =
      "$#}*-+\x03"
      "0af";
  std::mt19937_64 random{test::seed()};
  for (int round = 0; round < 1000; ++round) {
    std::string garbage(random() % 20, ' ');
    for (char& byte : garbage) byte = kAlphabet[random() % kAlphabet.size()];
    ASSERT_EQ(messages_in(garbage + frame("qC")).back(), (Message{Kind::packet, "qC"})) << garbage;
  }
}

TEST(GdbPackets, NumbersAreWholeAndInRange) {
  EXPECT_EQ(hex_number("fFfFffffffffffff"), UINT64_MAX);
  EXPECT_EQ(to_hex(from_hex("00a1FF")), "00a1ff");
  for (const char* bad : {"", "-1", "0x1", "1 ", "10000000000000000"}) {
    EXPECT_THROW(hex_number(bad), Malformed) << bad;
  }
  EXPECT_THROW(from_hex("abc"), Malformed);
}

}  // namespace
}  // namespace twinvm::gdb
