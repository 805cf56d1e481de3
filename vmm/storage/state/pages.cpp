#include "storage/state/pages.h"

#include "base/format/serial.h"

namespace twinvm::state {
namespace {

/// Each page is its number, its checksum and, unless that is zero, its bytes. An empty chunk ends
/// the list.
constexpr Tag kPages = tag("page");
constexpr Tag kState = tag("stat");
constexpr std::size_t kBatchSize = 1 * kMiB;

struct PageHeader {
  PageNumber number = 0;
  Checksum sum = 0;
};

}  // namespace

void write_pages(Writer& writer, std::span<const PageView> pages) {
  Bytes batch;
  const Sink append = sink_of(batch);
  for (const PageView& page : pages) {
    append(bytes_of(PageHeader{page.number, page.sum}));
    if (page.sum != 0) {
      append(page.bytes);
      if (page_checksum(ByteView{batch}.last(kPageSize)) != page.sum) {
        throw Error{fmt::format("the page at {:#x} was damaged on its way to being saved",
                                address_of(page.number).value),
                    status::kUnrecovered};
      }
    }
    if (batch.size() >= kBatchSize || &page == &pages.back()) {
      writer.write(kPages, batch);
      batch.clear();
    }
  }
  writer.write(kPages, {});
}

void write_pages(Writer& writer, std::span<const StoredPage> pages) {
  std::vector<PageView> views;
  views.reserve(pages.size());
  for (const StoredPage& page : pages) views.push_back({page.number, page.sum, page.bytes()});
  write_pages(writer, views);
}

void read_pages(Reader& reader, const std::function<void(const PageView&)>& take) {
  for (Bytes batch; !(batch = reader.expect(kPages)).empty();) {
    for (ByteView rest = batch; !rest.empty();) {
      const auto cut = [&](std::size_t size) {
        if (rest.size() < size) reader.damaged("a page is cut short");
        return std::exchange(rest, rest.subspan(size)).first(size);
      };
      const auto header = load<PageHeader>(cut(sizeof(PageHeader)));
      const ByteView bytes = header.sum == 0 ? StoredPage{}.bytes() : cut(kPageSize);
      if (header.sum != 0 && page_checksum(bytes) != header.sum) {
        reader.damaged("a page has the wrong checksum");
      }
      take({header.number, header.sum, bytes});
    }
  }
}

std::vector<StoredPage> read_pages(Reader& reader, PagePool& pool) {
  std::vector<StoredPage> pages;
  read_pages(reader, [&](const PageView& page) {
    pages.push_back(pool.store(page.number, page.sum, page.bytes));
  });
  return pages;
}

void write_state(Writer& writer, const ReplicaState& state) {
  writer.write(kState, serialise(state));
}

ReplicaState read_state(Reader& reader) {
  ReplicaState state;
  deserialise_as(reader.version(), reader.expect(kState), state);
  return state;
}

}  // namespace twinvm::state
