#include "storage/replay/recording.h"

#include "base/format/serial.h"
#include "storage/replay/schema.h"
#include "storage/state/pages.h"

namespace twinvm::replay {
namespace {

constexpr state::Tag kHost = state::tag("host");
constexpr state::Tag kRecords = state::tag("recs");
constexpr state::Tag kOutcome = state::tag("outc");
constexpr std::size_t kBatchBytes = 1 * kMiB;

}  // namespace

Recorder::Recorder(state::Writer& writer, const state::Origin& origin, std::string_view host)
    : writer_(writer) {
  state::write_origin(writer_, origin);
  writer_.write(kHost, bytes_of_text(host));
}

void Recorder::begin(const Image& image) {
  std::vector<state::PageView> pages;
  for (PageNumber number = 0; number < image.page_count(); ++number) {
    const StoredPage& page = image.page(number);
    if (page.sum != 0) pages.push_back({number, page.sum, page.bytes()});
  }
  state::write_state(writer_, image.newest().state);
  state::write_pages(writer_, pages);
}

void Recorder::append(const Record& record) {
  batch_.push_back(record.clone());
  batch_bytes_ += record.size();
  if (batch_bytes_ >= kBatchBytes || record.is_checkpoint()) {
    flush();
  }
}

void Recorder::finish(const Outcome& outcome) {
  flush();
  writer_.write(kOutcome, serialise(outcome));
}

void Recorder::flush() {
  if (!batch_.empty()) writer_.write(kRecords, serialise(batch_));
  batch_.clear();
  batch_bytes_ = 0;
}

Provenance read_provenance(state::Reader& reader) {
  return {state::read_origin(reader), std::string{text_of(reader.expect(kHost))}};
}

Recording::Recording(state::Reader& reader)
    : reader_(reader),
      provenance_(read_provenance(reader)),
      first_{state::read_state(reader), state::read_pages(reader, pool_)} {}

const Record* Recording::at(std::uint64_t position) {
  const std::uint64_t index = position - forgotten_;
  while (index >= records_.size() && !outcome_) read_chunk();
  return index < records_.size() ? &records_[index] : nullptr;
}

void Recording::forget_before(std::uint64_t position) {
  for (; forgotten_ < position && !records_.empty(); ++forgotten_) records_.pop_front();
}

const std::deque<Record>& Recording::read_all() {
  while (!outcome_) read_chunk();
  return records_;
}

void Recording::read_chunk() {
  if (damage_) throw state::Damaged{*damage_};
  try {
    const std::optional<state::Chunk> chunk = reader_.next();
    if (chunk && chunk->tag == kOutcome)
      return deserialise_as(reader_.version(), chunk->data, outcome_.emplace());
    if (!chunk || chunk->tag != kRecords) reader_.damaged("it does not say how the guest ended");
    std::vector<Record> batch;
    deserialise_as(reader_.version(), chunk->data, batch);
    for (Record& record : batch) {
      // Version 1 took another checksum, which that of the chunk has made up for.
      auto* call = std::get_if<Record::Call>(&record.body);
      if (reader_.version() == 1 && call != nullptr && call->reply) call->set_reply(*call->reply);
      records_.push_back(std::move(record));
    }
  } catch (const state::Damaged& damage) {
    damage_ = damage;
    throw;
  }
}

}  // namespace twinvm::replay
