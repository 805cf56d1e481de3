#include "world/net/backend.h"

#include <sys/socket.h>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/passing.h"
#include "world/net/tap.h"

namespace twinvm::net {

Backend::Backend(std::string_view kind, const std::vector<std::string>& forwards) {
  constexpr std::string_view kTap = "tap=";
  const std::string keywords = lowered(kind);
  if (keywords.starts_with(kTap)) {
    if (!forwards.empty()) fail("--forward needs --net user: a guest on a tap is reached directly");
    attach_to_tap(std::string{kind.substr(kTap.size())});
    return;
  }

  UserNetwork::Settings settings{.restricted = keywords == "user,restrict"};
  if (keywords != "user" && !settings.restricted) {
    fail("'{}' is no kind of network: choose user, user,restrict or tap=NAME", kind);
  }
  for (const std::string& text : forwards) settings.forwards.push_back(parse_forward(text));
  auto [card, stack] = socket_pair(SOCK_SEQPACKET);
  frames_ = std::move(card);
  user_.emplace(std::move(stack), settings);
}

void Backend::attach_to_tap(const std::string& name) {
  Fd tap = claim_descriptor(name);
  if (!tap) tap = open_tap(name);
  if (const std::size_t header_size = header_size_of(tap); header_size != 0) {
    auto [card, relay] = socket_pair(SOCK_SEQPACKET);
    frames_ = std::move(card);
    relay_.emplace(std::move(tap), header_size, std::move(relay));
  } else {
    frames_ = std::move(tap);
  }
}

}  // namespace twinvm::net
