#include "backends/direct/write_log.h"

namespace twinvm::direct {
namespace {

/// Half of the mappings that Linux allows by default.
constexpr std::size_t kMostBorders = 32'000;

template <std::size_t kSize>
std::size_t borders_in(const std::bitset<kSize>& bits) {
  return ((bits ^ bits >> 1) << 1).count();
}

}  // namespace

WriteLog::Bits WriteLog::bits_of(const PageSet& set, PageNumber first) {
  Bits bits;
  for (std::size_t i = 0; i < kFrame; ++i) bits[i] = set.contains(first + i);
  return bits;
}

/// False, and nothing changes, if that would make too many borders.
bool WriteLog::set_closed(PageNumber first, const Bits& closed) {
  const std::size_t borders = borders_ + borders_in(closed) - borders_in(bits_of(closed_, first));
  if (borders > kMostBorders) return false;
  borders_ = borders;
  for (std::size_t i = 0; i < kFrame; ++i)
    closed[i] ? closed_.insert(first + i) : closed_.erase(first + i);
  return true;
}

void WriteLog::open(PageNumber page) {
  const PageNumber first = round_down(page, kFrame);
  const std::size_t place = page - first;
  Bits closed = bits_of(closed_, first);
  if (!ram_.is_used(page)) {
    PageSet used;
    ram_.add_used({first, first + kFrame}, used);
    closed &= bits_of(used, first);
  }
  // A sweep goes on for about as far as it has come, so it faults a few times and not at each page.
  std::size_t below = 0;
  std::size_t above = 0;
  while (below < std::min(page, kFrame) && is_open(page - below - 1) &&
         written_.contains(page - below - 1))
    ++below;
  while (above < kFrame && is_open(page + above + 1) && written_.contains(page + above + 1))
    ++above;
  const Bits before = closed;
  for (std::size_t i = place - std::min(place, above); i <= std::min(place + below, kFrame - 1);
       ++i) {
    if (i == place || first + i != exact) closed[i] = false;
  }
  if (!set_closed(first, closed)) set_closed(first, {});
  for (std::size_t i = 0; i < kFrame; ++i) {
    if (before[i] && !closed[i]) written_.insert(first + i);
  }
}

void WriteLog::close(const PageSet& pages,
                     const std::function<void(std::span<const cpu::Pages>)>& enforce) {
  std::vector<cpu::Pages> frames;
  std::vector<Bits> taken_for_unused;
  PageNumber done = 0;
  pages.for_each([&](PageNumber page) {
    if (page < done) return;
    const PageNumber first = round_down(page, kFrame);
    done = first + kFrame;
    // Unused pages are closed too, or each used one among them would make two borders.
    const Bits wanted = bits_of(pages, first);
    const Bits before = bits_of(closed_, first);
    const Bits unknown = ~(wanted | before | bits_of(written_, first));
    if (!set_closed(first, before | wanted | unknown)) return;
    for (std::size_t i = 0; i < kFrame; ++i) {
      if (wanted[i]) written_.erase(first + i);
    }
    frames.push_back({first, done});
    taken_for_unused.push_back(unknown);
  });
  enforce(frames);

  PageSet used;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (taken_for_unused[index].none()) continue;
    ram_.add_used(frames[index], used);
    for (PageNumber page = frames[index].first; page < frames[index].end; ++page) {
      if (taken_for_unused[index][page % kFrame] && used.contains(page)) written_.insert(page);
    }
  }
}

const PageSet& WriteLog::read() {
  PageSet known = closed_;
  known |= written_;
  for (PageNumber page = known.next_absent(0); page < ram_.end();) {
    const PageNumber end = std::min(known.next_present(page), ram_.end());
    ram_.add_used({page, end}, written_);
    page = known.next_absent(end);
  }
  return written_;
}

void WriteLog::forget(cpu::Pages pages) {
  for (PageNumber page = written_.next_present(pages.first); page < pages.end;
       page = written_.next_present(page)) {
    written_.erase(page);
  }
}

void WriteLog::reset() {
  closed_ = written_ = {};
  borders_ = 0;
}

}  // namespace twinvm::direct
