#pragma once

#include <span>

#include "engine/checkpoint/image.h"
#include "engine/checkpoint/page_sums.h"
#include "storage/state/stream.h"

namespace twinvm::state {

struct PageView {
  PageNumber number = 0;
  Checksum sum = 0;  ///< Zero for a page of zeros, which takes no room.
  ByteView bytes;
};

/// Throws an Error with status 123 rather than write a page that does not have its checksum.
void write_pages(Writer& writer, std::span<const PageView> pages);
void write_pages(Writer& writer, std::span<const StoredPage> pages);

/// Reads what one `write_pages` wrote. A page's bytes last for the call.
void read_pages(Reader& reader, const std::function<void(const PageView&)>& take);
std::vector<StoredPage> read_pages(Reader& reader, PagePool& pool);

void write_state(Writer& writer, const ReplicaState& state);
ReplicaState read_state(Reader& reader);

}  // namespace twinvm::state
