#include "world/sockets/envelope.h"

namespace twinvm::world {
namespace {

/// Each part comes after its size.
Bytes pack_parts(std::initializer_list<ByteView> parts) {
  Bytes bytes;
  for (const ByteView part : parts) {
    for (const std::size_t size = part.size(); const ByteView piece : {bytes_of(size), part}) {
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    }
  }
  return bytes;
}

/// Takes the next off `rest`, which may hold anything.
Bytes unpack_part(ByteView& rest, std::size_t least = 0) {
  constexpr std::size_t kHead = sizeof(std::size_t);
  Bytes part;
  if (rest.size() >= kHead) {
    part = copy_of(rest.subspan(kHead, std::min(load<std::size_t>(rest), rest.size() - kHead)));
    rest = rest.subspan(kHead + part.size());
  }
  part.resize(std::max(part.size(), least));
  return part;
}

}  // namespace

Bytes Ends::pack() const { return pack_parts({name, peer, bytes_of(credentials)}); }

Ends Ends::unpack(ByteView bytes) {
  return {unpack_part(bytes), unpack_part(bytes), load<ucred>(unpack_part(bytes, sizeof(ucred)))};
}

Bytes Envelope::pack() const {
  return pack_parts({data, address, control, copy_all(rights), bytes_of(credentials)});
}

Envelope Envelope::unpack(ByteView bytes) {
  return {unpack_part(bytes), unpack_part(bytes), unpack_part(bytes),
          load_all<InheritedDescriptor>(unpack_part(bytes)),
          load<ucred>(unpack_part(bytes, sizeof(ucred)))};
}

bool for_each_control(ByteView control, const std::function<void(int, int, ByteView)>& visit) {
  while (control.size() >= sizeof(cmsghdr)) {
    const auto size = load<std::size_t>(control, offsetof(cmsghdr, cmsg_len));
    if (size < sizeof(cmsghdr) || size > control.size()) return false;
    visit(load<int>(control, offsetof(cmsghdr, cmsg_level)),
          load<int>(control, offsetof(cmsghdr, cmsg_type)),
          control.first(size).subspan(sizeof(cmsghdr)));
    control = control.subspan(std::min<std::size_t>(CMSG_ALIGN(size), control.size()));
  }
  return true;
}

void append_control(Bytes& control, int level, int type, ByteView data) {
  const std::size_t at = control.size();
  control.resize(at + CMSG_SPACE(data.size()));
  const ByteSpan item = ByteSpan{control}.subspan(at);
  store<std::size_t>(item, offsetof(cmsghdr, cmsg_len), CMSG_LEN(data.size()));
  store(item, offsetof(cmsghdr, cmsg_level), level);
  store(item, offsetof(cmsghdr, cmsg_type), type);
  copy_bytes(data, item.subspan(sizeof(cmsghdr)));
}

}  // namespace twinvm::world
