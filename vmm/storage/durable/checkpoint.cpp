#include "storage/durable/checkpoint.h"

#include "base/format/serial.h"

namespace twinvm::durable {
namespace {

constexpr state::Tag kHeader = state::tag("head");
constexpr state::Tag kWorld = state::tag("wrld");

}  // namespace

void write_checkpoint(state::Sink sink, const Checkpoint& checkpoint,
                      std::span<const StoredPage> attachments,
                      std::span<const state::PageView> pages) {
  // Saving competes with the guest for a core.
  state::Writer writer{std::move(sink), state::Content::checkpoint, state::Effort::quick};
  writer.write(kHeader, serialise(checkpoint.header));
  if (checkpoint.header.parent == 0) state::write_origin(writer, *checkpoint.origin);
  state::write_state(writer, checkpoint.replica);
  writer.write(kWorld, serialise(checkpoint.world));
  state::write_pages(writer, attachments);
  state::write_pages(writer, pages);
  writer.finish();
}

CheckpointReader::CheckpointReader(state::Source source, std::string name)
    : reader_(std::move(source), state::Content::checkpoint, std::move(name)) {
  deserialise_as(reader_.version(), reader_.expect(kHeader), checkpoint_.header);
  if (checkpoint_.header.parent == 0) {
    checkpoint_.origin = std::make_shared<state::Origin>(state::read_origin(reader_));
  }
  checkpoint_.replica = state::read_state(reader_);
  deserialise_as(reader_.version(), reader_.expect(kWorld), checkpoint_.world);
}

void CheckpointReader::read_attachments(world::Attachments::Blocks& blocks) {
  state::read_pages(reader_, [&](const state::PageView& page) {
    if (page.sum == 0) {
      blocks.erase(page.number);
    } else {
      blocks[page.number] = copy_of(page.bytes);
    }
  });
}

void CheckpointReader::read_pages(const std::function<void(const state::PageView&)>& take) {
  state::read_pages(reader_, take);
  if (reader_.next()) reader_.damaged("it goes on after its pages");
}

Loader::Loader(Replica& replica, const Checkpoint& last)
    : replica_(replica), last_(last), sums_(replica.memory()) {
  replica.abandon();
  GuestMemory& memory = replica.memory();
  for (const GuestMemory::Bank& bank : memory.banks()) memory.discard(bank.start, bank.size);
  replica.platform().restore(last.replica.platform);  // For its banks.
}

void Loader::put(const state::PageView& page) {
  GuestMemory& memory = replica_.memory();
  const PhysicalAddress address = address_of(page.number);
  if (page.number >= memory.page_count() || page.sum == sums_.sum(page.number)) return;

  const PhysicalAddress huge_page{round_down(address.value, kHugePageSize)};
  const PhysicalAddress before = std::exchange(huge_page_, huge_page);
  if (huge_page == before + kHugePageSize) memory.prefer_huge_pages_if_dense(huge_page, before);
  if (!sums_.put(page.number, page.sum, page.bytes)) {
    fail("the page at {:#x} was damaged as it was loaded", address.value);
  }
}

void Loader::finish() {
  if (sums_.closed_digest() != last_.header.digest) {
    fail("the pages of checkpoint {} do not add up to the RAM that was saved", last_.header.number);
  }
  replica_.restore(last_.replica);
  replica_.platform().upgrade();
  replica_.memory().drop_all_translations();
}

}  // namespace twinvm::durable
