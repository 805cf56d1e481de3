#include "platforms/process/sockets/ancillary.h"

#include "platforms/process/files/closing.h"
#include "platforms/process/sockets/endpoint.h"
#include "platforms/process/sockets/naming.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"
#include "world/sockets/envelope.h"

namespace twinvm::process {
namespace {

using world::append_control;
using world::for_each_control;

constexpr std::size_t kMostRights = 253;

ucred checked_credentials(Call& call, ByteView data) {
  if (data.size() != sizeof(ucred)) throw Refusal{EINVAL};
  const auto given = load<ucred>(data);
  const ProcessFacts& facts = call.process().facts;
  const bool own = given.pid == facts.id &&
                   (given.uid == facts.user || given.uid == facts.effective_user) &&
                   (given.gid == facts.user_group || given.gid == facts.effective_group);
  return own || facts.effective_user == 0 ? given : throw Refusal{EPERM};
}

/// Cuts an item down to the room that is left, as Linux does.
void add_item(Control& control, std::size_t room, int level, int type, ByteView data) {
  const std::size_t left = room - control.bytes.size();
  control.truncated = control.truncated || left < CMSG_LEN(data.size());
  if (left < sizeof(cmsghdr)) return;
  append_control(control.bytes, level, type,
                 data.first(std::min(data.size(), left - sizeof(cmsghdr))));
  control.bytes.resize(std::min(control.bytes.size(), room));
}

void add_rights(Call& call, Control& control, const Message& message, std::size_t room,
                bool close_on_exec) {
  std::vector<int> given;
  for (const ObjectId id : message.rights) {
    const int fd = call.files().unused(INT_MAX);
    if (control.bytes.size() + CMSG_LEN((given.size() + 1) * sizeof fd) <= room &&
        std::cmp_less(fd, call.descriptor_limit())) {
      given.push_back(call.files().adopt(fd, id, close_on_exec));
    } else {
      control.truncated = true;
      drop_description(call.tree(), id);
    }
  }
  if (!given.empty()) add_item(control, room, SOL_SOCKET, SCM_RIGHTS, copy_all(given));
}

}  // namespace

Message parse_control(Call& call, const Socket& socket, ByteView control) {
  Message message;
  const bool whole = for_each_control(control, [&](int level, int type, ByteView data) {
    if (level != SOL_SOCKET) {
      if (socket.domain == AF_UNIX || socket.is_stream()) return;
      if (level == IPPROTO_IPV6 && (type == IPV6_HOPLIMIT || type == IPV6_TCLASS) &&
          data.size() != sizeof(int))
        throw Refusal{EINVAL};
      if (level != IPPROTO_IP && level != IPPROTO_IPV6)
        call.unsupported("ancillary data of that level", EINVAL);
      append_control(message.control, level, type, data);
    } else if (type != SCM_RIGHTS && type != SCM_CREDENTIALS) {
      throw Refusal{EINVAL};
    } else if (socket.domain == AF_UNIX && type == SCM_CREDENTIALS) {
      message.credentials = checked_credentials(call, data);
    } else if (socket.domain == AF_UNIX) {
      for (const int fd : load_all<int>(data))
        message.rights.push_back(call.files().descriptor(fd).description);
    }
  });
  if (!whole || message.rights.size() > kMostRights) throw Refusal{EINVAL};
  return message;
}

Bytes describe_packet(const Socket& sender, const Socket& receiver, ByteView given,
                      ByteView target) {
  constexpr int kLoopbackInterface = 1;
  const Endpoint to = Endpoint::parse(receiver.domain, as_seen_by(receiver, target));
  const auto setting = [&](int level, int option, int item) {
    int value = sender.option(level, option);
    for_each_control(given, [&](int its_level, int type, ByteView data) {
      // -1 asks for the socket's own.
      if (its_level == level && type == item && data.size() == sizeof value &&
          load<int>(data) != -1) {
        value = load<int>(data);
      }
    });
    return value;
  };
  Bytes control;
  const auto tell = [&](int level, int wish, int item, const auto& value) {
    if (receiver.option(level, wish) != 0) append_control(control, level, item, bytes_of(value));
  };
  tell(IPPROTO_IPV6, IPV6_RECVPKTINFO, IPV6_PKTINFO,
       in6_pktinfo{load<in6_addr>(to.host), kLoopbackInterface});
  if (to.is_v4()) {
    const in_addr host = load<sockaddr_in>(to.address(AF_INET)).sin_addr;
    tell(IPPROTO_IP, IP_PKTINFO, IP_PKTINFO, in_pktinfo{kLoopbackInterface, host, host});
    tell(IPPROTO_IP, IP_RECVTTL, IP_TTL, setting(IPPROTO_IP, IP_TTL, IP_TTL));
    tell(IPPROTO_IP, IP_RECVTOS, IP_TOS,
         static_cast<std::uint8_t>(setting(IPPROTO_IP, IP_TOS, IP_TOS)));
  } else {
    tell(IPPROTO_IPV6, IPV6_RECVHOPLIMIT, IPV6_HOPLIMIT,
         setting(IPPROTO_IPV6, IPV6_UNICAST_HOPS, IPV6_HOPLIMIT));
    tell(IPPROTO_IPV6, IPV6_RECVTCLASS, IPV6_TCLASS,
         setting(IPPROTO_IPV6, IPV6_TCLASS, IPV6_TCLASS));
  }
  return control;
}

Control make_control(Call& call, const Socket& socket, const Message& message, std::size_t room,
                     int flags) {
  Control control;
  // The time is that of the call, which is as late as Linux's may be.
  if (!socket.is_stream() && socket.option(SOL_SOCKET, SO_TIMESTAMPNS) != 0) {
    add_item(control, room, SOL_SOCKET, SCM_TIMESTAMPNS,
             bytes_of(to_timespec(read_clock(call.world(), CLOCK_REALTIME))));
  } else if (!socket.is_stream() && socket.option(SOL_SOCKET, SO_TIMESTAMP) != 0) {
    add_item(control, room, SOL_SOCKET, SCM_TIMESTAMP,
             bytes_of(to_timeval(read_clock(call.world(), CLOCK_REALTIME))));
  }
  if (socket.domain == AF_UNIX && socket.option(SOL_SOCKET, SO_PASSCRED) != 0) {
    add_item(control, room, SOL_SOCKET, SCM_CREDENTIALS, bytes_of(message.credentials));
  }
  add_rights(call, control, message, room, (flags & MSG_CMSG_CLOEXEC) != 0);
  for_each_control(message.control, [&](int level, int type, ByteView data) {
    add_item(control, room, level, type, data);
  });
  return control;
}

}  // namespace twinvm::process
