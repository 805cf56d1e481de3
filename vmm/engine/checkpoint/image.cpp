#include "engine/checkpoint/image.h"

#include <algorithm>

namespace twinvm {

void Image::exchange(StoredPage& page) {
  while (pages_.size() <= page.number) pages_.push_back({pages_.size()});
  stored_ += page.buffer ? 1 : 0;
  std::swap(pages_[page.number], page);
  stored_ -= page.buffer ? 1 : 0;
}

void Image::commit(Snapshot snapshot, Checksum state_sum, std::uint64_t position) {
  for (StoredPage& page : snapshot.pages) exchange(page);
  if (!generations_.empty()) generations_.back().undo = std::move(snapshot.pages);
  generations_.push_back({std::move(snapshot.state), state_sum, position});

  std::size_t undo_bytes = 0;
  for (const Generation& generation : generations_)
    undo_bytes += generation.undo.size() * kPageSize;
  while (generations_.size() > kMostGenerations || undo_bytes > kMostUndoBytes) {
    undo_bytes -= oldest().undo.size() * kPageSize;
    generations_.pop_front();
  }
}

void Image::overwrite(Snapshot snapshot, Checksum state_sum, std::uint64_t position,
                      PagePool& pool) {
  generations_.clear();
  for (StoredPage& page : snapshot.pages) put(pool.keep(std::move(page)));
  generations_.push_back({std::move(snapshot.state), state_sum, position});
}

bool Image::rewind() {
  if (generations_.size() < 2) return false;
  generations_.pop_back();
  for (StoredPage& page : generations_.back().undo) exchange(page);
  generations_.back().undo.clear();
  return true;
}

void Image::forget_before(std::uint64_t position) {
  while (generations_.size() > 1 && oldest().position < position) generations_.pop_front();
}

const StoredPage& Image::page(PageNumber number) const {
  static const StoredPage zeros;
  return number < pages_.size() ? pages_[number] : zeros;
}

ByteSpan Image::storage(PageNumber number) const {
  const PagePool::Buffer& buffer = page(number).buffer;
  return buffer ? ByteSpan{*buffer} : ByteSpan{};
}

bool Image::repair(PageNumber number, std::span<const ByteView> copies) const {
  const ByteSpan bytes = storage(number);
  for (const ByteView copy : copies) {
    if (page_checksum(copy) != page(number).sum) continue;
    copy_bytes(copy, bytes);
    return true;
  }
  return correct_one_bit(bytes, page(number).sum);
}

void Image::retire(PageNumber number) {
  PagePool::Buffer& buffer = pages_.at(number).buffer;
  PagePool::Buffer fresh = buffer.get_deleter().pool->copy(*buffer);
  retired_.push_back(std::exchange(buffer, std::move(fresh)));
}

}  // namespace twinvm
