#include "engine/lockstep/follower.h"
#include "engine/lockstep/leader.h"
#include "engine/lockstep/pair.h"

namespace twinvm {

/// The third replica makes each step after the follower has confirmed it. When the follower differs
/// from the leader, the witness becomes the checker, and so casts the deciding vote:
///
/// - If it agrees with the leader, it simply stays the checker. The leader notices nothing.
/// - If not, it leads on from where it has got to. The follower goes back to the checkpoint and
///   checks it from there.
///
/// Either way two replicas reach the next checkpoint, and the third is repaired from that.
class Pair::Witness final : public Follower {
 public:
  Witness(Pair& pair, std::uint64_t position)
      : Follower(pair.shared_.side(Role::witness), pair.shared_, position), pair_(pair) {}

  void follow_and_vote() {
    try {
      run();
    } catch (const Divergence& divergence) {
      if (leader_) throw;
      const Record* step = log_.at(position());
      const bool ran = step != nullptr && step->runs_guest() && side_.replica().turn();
      const Duration time = thread_cpu_time() - step_began_;
      const bool sound = divergence.kind == Divergence::Kind::mismatch ||
                         divergence.kind == Divergence::Kind::overrun;
      if (!sound || !take_lead()) return pair_.dispute({divergence, Role::witness, position()});
      if (ran) leader_->take_over(player_.stray_exit(), time);
    }
    if (leader_) leader_->run();
  }

 private:
  using Steps::stray;
  std::optional<Reply> stray(Request& request) override {
    if (!take_lead()) return std::nullopt;
    done_ = true;
    return leader_->ask(std::move(request));
  }

  bool take_lead() {
    // Once it has sided with the leader, or in a past that a pair has confirmed, it has no
    // majority.
    if (!confirms() || has_confirmed_) return false;
    const Record* disputed = log_.at(position());
    if (disputed == nullptr || disputed->confirmed || disputed->given) return false;
    if (!shared_.enter(Phase::overruling)) throw Phases::Stop{};
    pair_.leading_.get();
    if (!shared_.script.empty()) return false;
    shared_.host.retract();
    log_.rewind(position(), shared_.script);
    if (!shared_.script.empty()) return false;
    if (!shared_.phases.move(Phase::regrouping)) throw Phases::Stop{};

    pair_.outvoted_->finder = Role::leader;
    log_.set_readers(Role::follower, Log::kNowhere);
    leader_.emplace(side_, shared_);
    Side& follower = shared_.side(Role::follower);
    pair_.following_again_ = pair_.start(follower, [&follower, &pair = pair_] {
      const Image& image = pair.shared_.image;
      follower.scrubber.give_up_lost_pages();
      const Damage damage = assess(follower.replica(), follower.sums, image, true);
      if (!std::ranges::all_of(damage.pages, std::bind_front(&Image::intact, &image)) ||
          !image.state_is_intact()) {
        throw Divergence{"the checkpoint is damaged", Divergence::Kind::latent};
      }
      restore(follower.replica(), follower.sums, image, damage);
      pair.follow(image.newest().position);
    });
    return true;
  }

  Pair& pair_;
  std::optional<Leader> leader_;
};

void Pair::witness(std::uint64_t position) { Witness{*this, position}.follow_and_vote(); }

}  // namespace twinvm
