#include "standby/receiver.h"

#include "base/format/serial.h"
#include "engine/checkpoint/page_sums.h"
#include "storage/replay/schema.h"
#include "storage/state/pages.h"

namespace twinvm::standby {
namespace {

constexpr Duration kTimeToGreet = 5s;

/// A load has nothing to go on from.
[[noreturn]] void fail_without_copy(const Link& link) {
  const std::string farewell = link.farewell();
  if (!farewell.empty()) fail("the primary has let this standby go: {}", farewell);
  fail("the primary was lost before this standby had a whole copy of the guest");
}

}  // namespace

void Receiver::serve(Wire& wire) {
  const Bytes greeting = wire.receive(kTimeToGreet);
  const bool same_version = greeting.size() == sizeof(Greeting) &&
                            twinvm::load<Greeting>(greeting).version == Greeting::kVersion;
  const std::string refusal =
      same_version ? admit(twinvm::load<Greeting>(greeting)) : "it is of another release of TwinVM";
  wire.send(bytes_of_text(refusal), kTimeToGreet);
  if (refusal.empty()) link_->serve(wire);
}

std::string Receiver::admit(const Greeting& greeting) {
  const Lock lock{mutex_};
  if (link_) return greeting.pact == greeting_.pact ? "" : "it is another guest's standby";
  if (left_) return left_->what();
  if (!arbiter_.is_open(greeting.pact))
    return "its --shared is a copy of this one, and not the same folder";
  greeting_ = greeting;
  link_.emplace(greeting.timeout);
  changed_.notify_all();
  return {};
}

Terms Receiver::await_terms() {
  Lock lock{mutex_};
  changed_.wait(lock, [this] { return link_ || left_; });
  if (left_) throw Error{*left_};
  lock.unlock();
  try {
    reader_.emplace([this](ByteSpan buffer) { return link_->read(buffer, true); },
                    state::Content::standby_log, "the primary's log");
    if (reader_->version() != kFormatVersion) fail("the primary is of another release of TwinVM");
    Terms terms;
    deserialise(reader_->expect(chunk::kTerms), terms);
    return terms;
  } catch (const state::Damaged& damage) {
    if (damage.truncated()) fail_without_copy(*link_);
    throw;
  }
}

void Receiver::begin(Parts parts) {
  parts_.emplace(std::move(parts));
  backlog_.on_running_out = [this] {
    const Duration took = Clock::now() - given_up_;
    parts_->telemetry.count([&](Statistics& all) { all.takeover = took; });
    parts_->on_live();
    parts_->telemetry.emit(
        {Event::Kind::standby, {{"state", "live"}, {"milliseconds", to_seconds(took) * 1e3}}});
  };
  // Whatever a takeover starts, such as a disk's server, lasts only as long as this thread.
  thread_ = std::jthread{[this] {
    Lock lock{mutex_};
    while (!stopping_) {
      if (!following_) {
        changed_.wait(lock);
        continue;
      }
      lock.unlock();
      follow();
      lock.lock();
    }
  }};
}

void Receiver::answer(state::Tag tag, ByteView data) {
  if (!answers_)
    answers_.emplace([this](ByteView bytes) { link_->write(bytes); }, state::Content::standby_log);
  answers_->write(tag, data);
}

// ---- Taking a copy

void Receiver::load(Replica& replica) {
  backlog_.reopen();
  replica.abandon();
  PageSums sums{replica.memory()};
  sums.update(sums.touched(), [](PageNumber, Checksum) {});
  try {
    while (!whole_) {
      const state::Chunk chunk = reader_->next().value();
      if (chunk.tag == chunk::kSums) {
        std::vector<Checksum> all(replica.memory().page_count());
        for (PageNumber number = 0; number < all.size(); ++number) all[number] = sums.sum(number);
        answer(chunk::kSums, copy_all(all));
      } else if (chunk.tag == chunk::kRound) {
        replica.platform().restore(chunk.data);
        state::read_pages(*reader_, [&](const state::PageView& page) {
          if (page.number >= replica.memory().page_count() ||
              !sums.put(page.number, page.sum, page.bytes))
            fail("the page at {:#x} was damaged as it was loaded", address_of(page.number).value);
        });
      } else if (chunk.tag == chunk::kBase) {
        ReplicaState state;
        Checksum digest = 0;
        deserialise(chunk.data, state, digest);
        if (sums.closed_digest() != digest) fail("the pages do not add up to the primary's RAM");
        replica.restore(state);
        replica.memory().drop_all_translations();
        whole_ = true;
      } else if (!take(chunk)) {
        backlog_.reopen();
      }
    }
  } catch (const state::Damaged& damage) {
    backlog_.reopen();
    if (damage.truncated()) fail_without_copy(*link_);
    throw;
  }
  parts_->telemetry.emit({Event::Kind::standby, {{"state", "following"}}});
  const Lock lock{mutex_};
  following_ = true;
  changed_.notify_all();
}

// ---- Following the log

void Receiver::follow() {
  bool broken = false;
  try {
    try {
      while (backlog_.await_room() && take(reader_->next().value())) continue;
      broken = !whole_;
    } catch (const state::Damaged& damage) {
      if (!damage.truncated()) throw;
      take_over(false);
    }
  } catch (const std::exception& error) {
    link_->close(error.what());
    backlog_.cut(std::current_exception());
  }
  const Lock lock{mutex_};
  following_ = false;
  if (broken && !left_) backlog_.cut(std::make_exception_ptr(Feed::Broken{}));
}

/// False if no more steps follow from the copy.
bool Receiver::take(const state::Chunk& chunk) {
  world::Shadow& shadow = parts_->shadow;
  Bytes note;
  switch (chunk.tag) {
    case chunk::kWorld: shadow.begin(chunk.data); break;
    case chunk::kSteps: take_steps(chunk.data); break;
    case chunk::kIntent:
      deserialise(chunk.data, intent_.emplace(), note);
      shadow.expect(*intent_, note);
      link_->acknowledge();
      break;
    case chunk::kResult: {
      Record::Call call{std::exchange(intent_, std::nullopt).value()};
      deserialise(chunk.data, call.reply.emplace(), call.sum, note);
      take_step({std::move(call)}, note);
      break;
    }
    case chunk::kProbe:
      if (whole_ && !backlog_.await_room(true)) return false;
      answer(chunk::kProbe, bytes_of_text(shadow.obstacle()));
      break;
    case chunk::kBreak: return whole_ = false;
    case chunk::kHandover: take_over(true); return false;
    case chunk::kOutcome: {
      Outcome outcome;
      deserialise(chunk.data, outcome);
      link_->acknowledge();
      const Lock lock{mutex_};
      concluded_ = true;
      backlog_.end(std::make_exception_ptr(Error{"", outcome.exit_status}));
      return false;
    }
    default: reader_->damaged("a chunk is out of place");
  }
  return true;
}

void Receiver::take_steps(ByteView data) {
  std::vector<Record> steps;
  std::vector<Bytes> notes;
  deserialise(data, steps, notes);
  const bool is_awaited = steps.at(steps.size() - 1).is_checkpoint();
  for (std::size_t i = 0; i < steps.size(); ++i) take_step(std::move(steps[i]), notes.at(i));
  if (is_awaited) link_->acknowledge();
}

void Receiver::take_step(Record step, ByteView note) {
  if (const auto* call = std::get_if<Record::Call>(&step.body)) {
    try {
      parts_->shadow.follow(call->request, call->verified_reply(), note);
    } catch (const Divergence&) {
      throw Error{"an answer that the guest has had from the primary's host is damaged",
                  status::kUnrecovered};
    }
  }
  if (step.target() != nullptr)
    deserialise(note, std::get<Record::Checkpoint>(step.body).target->hot_pages);
  if (whole_) backlog_.add(std::move(step));
}

// ---- The end

void Receiver::take_over(bool invited) {
  given_up_ = Clock::now();
  if (const std::string farewell = link_->farewell(); !farewell.empty())
    fail("the primary has let this standby go: {}", farewell);
  {
    const Lock lock{mutex_};
    if (left_) return;
    committed_ = true;
  }
  if (!arbiter_.claim(greeting_.pact, Party::standby)) {
    arbiter_.forget(greeting_.pact);
    fail("the primary has lost touch with this standby, and goes on without it");
  }
  if (invited) link_->acknowledge();
  say(invited ? "the guest is moving here"
              : "the primary has fallen silent, so this standby takes over");
  parts_->shadow.take_over();
  if (intent_) {
    Record::Call call{*intent_};
    call.set_reply(parts_->shadow.settle(*intent_));
    backlog_.add({std::move(call)});
  }
  backlog_.end();
}

bool Receiver::leave(const Error& error) {
  const Lock lock{mutex_};
  if (committed_) return false;
  if (!left_) left_ = error;
  backlog_.cut(std::make_exception_ptr(error));
  if (link_) link_->close(*error.what() != 0 ? error.what() : "it was told to end");
  changed_.notify_all();
  return true;
}

void Receiver::stop(const std::string& reason) {
  Lock lock{mutex_};
  if (std::exchange(stopping_, true)) return;
  changed_.notify_all();
  const bool is_awaited = link_ && (concluded_ || committed_);
  lock.unlock();
  // The primary may still need the acknowledgement of its last word.
  if (is_awaited) link_->await_idleness();
  if (!leave(Error{reason})) link_->close();
  if (thread_.joinable()) thread_.join();
}

}  // namespace twinvm::standby
