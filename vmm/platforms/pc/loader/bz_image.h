#pragma once

#include "base/bytes.h"

namespace twinvm::pc {

struct BzImage {
  Bytes setup_header;
  Bytes vmlinux;
};

bool is_bz_image(ByteView file);

/// Does on the host what the image's own decompressor would do in the guest, where the result could
/// not be rewritten before it runs. Throws an Error if the image is truncated or unsuitable.
BzImage unpack_bz_image(ByteView file);

}  // namespace twinvm::pc
