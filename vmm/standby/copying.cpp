#include "standby/copying.h"

#include <algorithm>

#include "storage/state/pages.h"

namespace twinvm::standby {
namespace {

/// Bounds the memory that a copy takes, and how long the follower is held up by a round.
constexpr std::size_t kPagesInARound = 16 * kMiB / kPageSize;

/// A guest may write faster than the link carries. It then has to stand still for the rest.
constexpr unsigned kMostPasses = 3;

}  // namespace

Copying::Copying(Sender& sender)
    : sender_(sender), sums_(load_all<Checksum>(sender.ask(chunk::kSums))) {}

void Copying::take_round(const Still& still, bool urgent) {
  const Image& image = *still.image;
  const ReplicaState state = still.state();
  sums_.resize(std::max<std::size_t>(sums_.size(), image.page_count()));
  std::vector<PageNumber> lacking;
  for (PageNumber number = 0; number < sums_.size(); ++number) {
    if (image.page(number).sum != sums_[number]) lacking.push_back(number);
  }
  const bool last = urgent || lacking.size() <= kPagesInARound || passes_ >= kMostPasses;
  std::span rest{last ? lacking.begin() : std::ranges::lower_bound(lacking, next_), lacking.end()};
  do {
    const std::span part = rest.first(std::min(rest.size(), kPagesInARound));
    rest = rest.subspan(part.size());
    for (const PageNumber number : part) {
      sums_[number] = image.page(number).sum;
      taken_.push_back(pool_.store(number, sums_[number], still.page(number)));
    }
    platform_ = state.platform;
    if (last) send_round();
  } while (last && !rest.empty());

  next_ = rest.empty() ? 0 : rest.front();
  passes_ += rest.empty() ? 1 : 0;
  if (!last) return;
  PageSums all{still.replica.memory()};
  for (PageNumber number = 0; number < sums_.size(); ++number) all.set(number, sums_[number]);
  sender_.begin_log(state, all.closed_digest());
}

void Copying::send_round() {
  if (platform_.empty()) return;
  sender_.write([this](state::Writer& writer) {
    writer.write(chunk::kRound, platform_);
    state::write_pages(writer, taken_);
  });
  taken_.clear();
  platform_.clear();
}

}  // namespace twinvm::standby
