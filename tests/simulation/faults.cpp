#include "simulation/faults.h"

#include "simulation/scheduler.h"

namespace twinvm::simulation {
namespace {

/// The three replicas and the image.
constexpr unsigned kCopies = 4, kImage = 3;

}  // namespace

Faults::Faults(Dice& dice, const Plan& plan, Tally& tally, ToySystem& system, ToyWorld& world,
               Telemetry& telemetry, bool reliable)
    : dice_(dice),
      plan_(plan),
      tally_(tally),
      system_(system),
      protected_(reliable),
      subscription_(telemetry, std::bind_front(&Faults::observe, this)) {
  for (Instant& next : next_) next = host().now() + draw_gap();
  system.defect = std::bind_front(&Faults::defect_of, this);
  world.on_reply = std::bind_front(&Faults::damage, this);
}

void Faults::observe(const Event& event) {
  const auto is_reliable = [&] { return event.fields.at("mode") == Event::Value{"reliable"}; };
  if (event.kind == Event::Kind::divergence) stalled_.reset();
  if (event.kind == Event::Kind::switch_requested) protected_ = false;
  if (event.kind == Event::Kind::mode_switch) protected_ = is_reliable();
}

void Faults::land(const std::string& what) {
  ++tally_.landed;
  if (tally_.listener) tally_.listener(what);
}

/// Each copy has its own places in a word.
unsigned Faults::own_bit(std::size_t copy, unsigned bits) {
  return dice_.below(bits / kCopies) * kCopies + copy;
}

/// Code fills only the start of its page.
std::size_t Faults::some_offset(PageNumber page) {
  return dice_.below(page % Program::kPages == Program::kCode ? kPageSize / 4 : kPageSize);
}

Duration Faults::irradiate() {
  if (active() && planned(Kind::memory)) {
    const std::size_t copy = dice_.below(system_.machines.size());
    const PageNumber page = some_page();
    system_.machines[copy][page * kPageSize + some_offset(page)] ^= 1U << own_bit(copy, 8);
    land(fmt::format("a flip in page {} of replica {}", page, copy));
  }
  return plan_.count == 0 ? 1h : draw_gap() + 1us;
}

Instant Faults::next_strike(Role role) {
  return active() ? next_.at(static_cast<std::size_t>(role)) : kNever;
}

void Faults::strike(Role role, Replica& replica, unsigned cpu) {
  next_.at(static_cast<std::size_t>(role)) = host().now() + draw_gap();
  if (!active() || plan_.kinds.empty()) return;
  switch (const Kind kind = plan_.kinds[dice_.below(plan_.kinds.size())]) {
    case Kind::reg:
      flip_register(role, replica.hardware().vcpu(cpu));
      return land(fmt::format("a flip in a register of the {}", name_of(role)));
    case Kind::image:
    case Kind::image_burst:
      // It belongs to that thread.
      if (role == Role::follower) flip_image(kind == Kind::image ? 1 : 3);
      return;
    case Kind::lost_page: {
      using enum MemoryError;
      const MemoryError error = dice_.one_of({corrected, action_optional, fatal});
      const PageNumber page = some_page();
      replica.memory().poison().note(page, error);
      return land(fmt::format("a memory error in page {} of the {}", page, name_of(role)));
    }
    case Kind::stall:
      if (!dice_.chance(0.1)) return;
      stalled_ = role;
      ++tally_.stalls;
      return land(fmt::format("the {} stalls", name_of(role)));
    default: return;
  }
}

void Faults::flip_register(Role role, cpu::Vcpu& vcpu) {
  constexpr std::array kUsed{&cpu::Registers::rax, &cpu::Registers::rbx, &cpu::Registers::rcx,
                             &cpu::Registers::rsi, &cpu::Registers::rdi, &cpu::Registers::rbp,
                             &cpu::Registers::r9,  &cpu::Registers::rip};
  const unsigned bit = own_bit(static_cast<std::size_t>(role), dice_.one_of({12, 64}));
  if (dice_.chance(0.9)) {
    vcpu.edit_regs().*kUsed.at(dice_.below(kUsed.size())) ^= 1ULL << bit;
    return;
  }
  cpu::VectorState state = vcpu.vector_state();
  state.xmm[0].at(bit / 8) ^= 1U << bit % 8;
  vcpu.set_vector_state(state);
}

void Faults::flip_image(unsigned bits) {
  const PageNumber page = some_page();
  const ByteSpan bytes = image_ ? image_(page) : ByteSpan{};
  if (bytes.empty()) return;
  // Finding one bit takes as long as a whole run, unless it is near the start.
  for (unsigned i = 0; i < bits; ++i) bytes[dice_.below(64)] ^= 1U << own_bit(kImage, 8);
  tally_.image_bits += bits;
  land(fmt::format("{} flips in page {} of the image", bits, page));
}

void Faults::damage(Reply& reply, bool can_be_asked_again) {
  const Kind kind = can_be_asked_again ? Kind::reply : Kind::lasting_reply;
  if (!active() || !planned(kind) || reply.data.empty() || !dice_.chance(0.2)) return;
  reply.sum = checksum(reply.data);
  reply.data[dice_.below(reply.data.size())] ^= 1;
  tally_.lasting_damage = tally_.lasting_damage || !can_be_asked_again;
  land("a flip in a reply");
}

std::uint64_t Faults::defect_of(unsigned core) {
  if (plan_.bad_core == BadCore::none || core != Scheduler::kFirstCore || !begun_ || !protected_)
    return 0;
  if (plan_.bad_core == BadCore::steady) return 1ULL << own_bit(kImage, 4);
  if (!active() || !dice_.chance(0.01)) return 0;
  land("a wrong product");
  return dice_.bits();
}

}  // namespace twinvm::simulation
