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
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "base/format/version.h"

namespace twinvm {

/// Reads from bytes that may hold anything.
class BoundedArchive final : public cereal::BinaryInputArchive, public Versioned {
 public:
  BoundedArchive(std::istringstream& stream, std::uint32_t number)
      : cereal::BinaryInputArchive(stream), Versioned(number), buffer_(*stream.rdbuf()) {}

  std::streamsize left() const { return std::max<std::streamsize>(buffer_.in_avail(), 0); }

 private:
  std::streambuf& buffer_;
};

class OutputArchive final : public cereal::BinaryOutputArchive, public Versioned {
 public:
  OutputArchive(std::ostringstream& stream, std::uint32_t number)
      : cereal::BinaryOutputArchive(stream), Versioned(number) {}
};

}  // namespace twinvm

namespace cereal {

/// cereal makes room for a container before it reads the elements. Each takes a byte at least.
inline void serialize(BinaryInputArchive& archive, SizeTag<size_type&>& tag) {
  archive(tag.size);
  const auto* bounded = dynamic_cast<const twinvm::BoundedArchive*>(&archive);
  if (bounded != nullptr && std::cmp_greater(tag.size, bounded->left())) {
    throw Exception{"a list is longer than all the data"};
  }
}

}  // namespace cereal

namespace twinvm {

template <class... T>
Bytes serialise_as(std::uint32_t version, const T&... values) {
  std::ostringstream stream;
  OutputArchive{stream, version}(values...);
  return copy_of(bytes_of_text(stream.view()));
}

template <class... T>
Bytes serialise(const T&... values) {
  return serialise_as(kFormatVersion, values...);
}

template <class... T>
void deserialise_as(std::uint32_t version, ByteView bytes, T&... values) {
  std::istringstream stream{std::string{text_of(bytes)}};
  BoundedArchive archive{stream, version};
  try {
    archive(values...);
  } catch (const cereal::Exception& error) {
    fail("stored state is malformed: {}", error.what());
  }
}

template <class... T>
void deserialise(ByteView bytes, T&... values) {
  deserialise_as(kFormatVersion, bytes, values...);
}

}  // namespace twinvm
