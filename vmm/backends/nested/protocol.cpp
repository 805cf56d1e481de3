#include "backends/nested/protocol.h"

#include "base/format/serial.h"

namespace twinvm::nested {

Bytes encode(const Message& message) { return serialise(message); }

Message decode(ByteView bytes) {
  Message message;
  deserialise(bytes, message);
  return message;
}

}  // namespace twinvm::nested
