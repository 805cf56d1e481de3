#pragma once

// State declares its fields once, in a member `void serialize(auto& archive)`. Saving, restoring
// and comparing all derive from that, so equal states must serialise to equal bytes: no unordered
// containers, and no structure padding left unset.
//
// Include this only where state is saved or restored. Declaring `serialize` needs no header.

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/bitset.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/deque.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "base/bytes.h"

namespace twinvm {

template <class T>
Bytes serialise(const T& value) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(value);
  return copy_of(bytes_of_text(stream.view()));
}

template <class T>
void deserialise(ByteView bytes, T& value) {
  std::istringstream stream{std::string{text_of(bytes)}};
  cereal::BinaryInputArchive{stream}(value);
}

}  // namespace twinvm
