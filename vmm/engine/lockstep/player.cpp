#include "engine/lockstep/player.h"

#include <fmt/format.h>

namespace twinvm {
namespace {

void require_both(bool both, std::string_view did) {
  if (!both) throw Divergence{fmt::format("only one replica {}", did)};
}

}  // namespace

Reply Steps::answer(Request& /*request*/, const Record::Call& logged) {
  Reply reply = logged.verified_reply();
  advance();
  return reply;
}

Player::Player(Runner& runner, PageSums& sums, PagePool& pool, Steps& steps, const Image* image)
    : runner_(runner),
      replica_(runner.replica()),
      sums_(sums),
      pool_(pool),
      steps_(steps),
      image_(image) {
  replica_.connect(*this);
}

bool Player::step() {
  const Record* record = steps_.next();
  if (record == nullptr) return false;
  stray_exit_.reset();
  require_both(!record->runs_guest() || replica_.turn(), "has something to run");
  if (early_exit_ && !std::holds_alternative<Record::Revoke>(record->body)) {
    const cpu::Exit exit = *std::exchange(early_exit_, std::nullopt);
    if (record->is_checkpoint()) {
      stray_exit_ = exit;
      throw Divergence{fmt::format("the {} missed the rendezvous and exited at {:#x}",
                                   name_of(runner_.role()), replica_.vcpu().regs().rip)};
    }
    end_stretch(exit);
  } else if (record->is_checkpoint()) {
    play_checkpoint(*record);
  } else if (record->runs_guest()) {
    end_stretch(steps_.budget(*record).run_to_exit(runner_));
  } else if (const auto* idle = std::get_if<Record::Idle>(&record->body)) {
    require_both(!replica_.turn(), "went idle");
    require_both(replica_.platform().wakeup() == idle->wakeup, "waits for that time or handle");
    steps_.advance();
  } else if (const auto* rewrite = std::get_if<Record::Rewrite>(&record->body)) {
    const ByteSpan code = replica_.memory().edit(rewrite->address, rewrite->trap.size());
    require_both(!code.empty(), "has that code");
    replica_.platform().note_trap(rewrite->address, rewrite->trap);
    copy_bytes(rewrite->trap, code);
    steps_.advance();
  } else if (const auto* revoke = std::get_if<Record::Revoke>(&record->body)) {
    replica_.platform().limit_lease(revoke->uses);
    steps_.advance();
  } else {
    require_both(std::holds_alternative<Record::Attend>(record->body), "made a request");
    require_both(!replica_.platform().outcome(), "ended");
    steps_.advance();
    replica_.attend();
  }
  return true;
}

bool Player::approach(const Waypoint& waypoint, Budget budget) {
  if (early_exit_ || !replica_.turn()) return false;
  try {
    TargetFinder finder{runner_, waypoint.target(), budget, early_exit_};
    finder.seek([&] { return waypoint.wrong_pages(replica_.memory()); });
    return true;
  } catch (const Divergence& divergence) {
    if (divergence.kind == Divergence::Kind::latent) throw;
    return false;
  }
}

void Player::end_stretch(const cpu::Exit& exit) {
  const Record::Exit made = Record::Exit::of(replica_, exit);
  const Record* record = steps_.next();
  const auto* logged = record != nullptr ? std::get_if<Record::Exit>(&record->body) : nullptr;
  const std::string what = logged != nullptr ? cpu::difference(logged->regs, made.regs) : "";
  if (logged != nullptr && what.empty() && logged->cause == made.cause) {
    const bool inserted = logged->inserted;
    steps_.advance();
    return replica_.handle(exit, inserted);
  }
  if (steps_.stray(exit, made)) return;
  stray_exit_ = exit;
  require_both(logged != nullptr, fmt::format("exited at {:#x}", made.regs.rip));
  throw Divergence{fmt::format("{} differs at the exit at {:#x}", what.empty() ? "the cause" : what,
                               logged->regs.rip)};
}

Reply Player::call(Request request) {
  const Record* record = steps_.next();
  const auto* logged = record != nullptr ? std::get_if<Record::Call>(&record->body) : nullptr;
  if (logged != nullptr && logged->request == request) return steps_.answer(request, *logged);
  const bool data_differs = logged != nullptr && logged->request.data != request.data;
  if (std::optional<Reply> reply = steps_.stray(request)) return std::move(*reply);
  require_both(logged != nullptr, "made a request");
  throw Divergence{fmt::format("the {} of a request differs", data_differs ? "data" : "form")};
}

void Player::play_checkpoint(const Record& record) {
  const auto& checkpoint = std::get<Record::Checkpoint>(record.body);
  if (!checkpoint.target) {
    require_both(replica_.settle(), "is within an instruction");
    if (const auto pages = checkpoint.staged ? wrong_pages(checkpoint) : std::vector<WrongPage>{};
        !pages.empty()) {
      throw Divergence{fmt::format("the page at {:#x} differs at a checkpoint",
                                   address_of(pages[0].number).value)};
    }
    return close_epoch(checkpoint, {});
  }
  require_both(!checkpoint.staged || replica_.turn() == checkpoint.staged->state.turn.cpu,
               "runs that processor");
  TargetFinder finder{runner_, *checkpoint.target, steps_.budget(record), stray_exit_};
  finder.seek([&] { return wrong_pages(checkpoint); });
  probe_traps_ += finder.traps();
  require_both(replica_.settle(), "is within an instruction");
  close_epoch(checkpoint, finder.terms());
}

bool Player::arrive() {
  const auto& checkpoint = std::get<Record::Checkpoint>(steps_.next()->body);
  const Target& target = *checkpoint.target;
  cpu::Vcpu& vcpu = replica_.vcpu();
  const bool there = replica_.settle() && cpu::difference(vcpu.regs(), target.cpu.regs).empty() &&
                     cpu::difference(vcpu.save(), target.cpu).empty() &&
                     wrong_pages(checkpoint).empty();
  if (there) close_epoch(checkpoint, target.terms);
  return there;
}

/// Byte for byte while the leader's pages are staged, and by their digest after that.
std::vector<WrongPage> Player::wrong_pages(const Record::Checkpoint& checkpoint) {
  constexpr std::size_t kEnoughToLearnFrom = 8;
  std::vector<WrongPage> pages;
  if (!checkpoint.staged) {
    for (const auto& [number, bytes] : checkpoint.target->hot_pages) {
      if (!same_bytes(replica_.memory().page(number), bytes)) pages.push_back({number, bytes});
    }
    if (pages.empty() && sums_.digest() != checkpoint.target->digest) pages.emplace_back();
    return pages;
  }
  const std::vector<StoredPage>& staged = checkpoint.staged->pages;
  for (const PageNumber number : sums_.compare(staged, kEnoughToLearnFrom)) {
    const auto copy = std::ranges::lower_bound(staged, number, {}, &StoredPage::number);
    const bool changed = copy != staged.end() && copy->number == number;
    pages.push_back({number, (changed ? *copy : image_->page(number)).bytes()});
  }
  return pages;
}

/// RAM has just been compared, if the checkpoint is staged.
void Player::close_epoch(const Record::Checkpoint& checkpoint, const std::vector<Term>& terms) {
  const Snapshot* staged = checkpoint.staged.get();
  Snapshot own = staged != nullptr ? Snapshot{replica_.save()} : capture({replica_}, sums_, pool_);
  if (staged != nullptr) {
    const std::string what = difference(staged->state, own.state);
    if (!what.empty()) throw Divergence{what + " differs at a checkpoint"};
    for (const StoredPage& page : staged->pages) sums_.set(page.number, page.sum);
    sums_.close_epoch();
  } else if (sums_.closed_digest() != checkpoint.digest) {
    throw Divergence{"the guest's memory differs"};
  } else if (own.state.checksum() != checkpoint.state_sum) {
    throw Divergence{"the state of the processors or the platform differs"};
  }
  steps_.reach(std::move(own), terms);
}

}  // namespace twinvm
