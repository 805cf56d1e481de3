#include "tools/inject/injector.h"

#include <sched.h>

#include <cmath>

#include "base/cores.h"
#include "base/error.h"

namespace twinvm::inject {
namespace {

constexpr std::array kRainCopies{Copy::leader, Copy::follower, Copy::witness};

Copy copy_of(Role role) { return kRainCopies.at(static_cast<std::size_t>(role)); }

Event describe(const Fault& fault, const Landing& landing) {
  Event event{Event::Kind::fault, {{"rip", fmt::format("{:#x}", landing.instruction.value)}}};
  if (fault.device.empty()) {
    event.fields["replica"] = std::string{name_of(fault.copy)};
  } else {
    event.fields["device"] = fault.device;
  }
  if (fault.trouble) {
    event.fields["error"] = std::string{name_of(*fault.trouble)};
  } else {
    event.fields["bit"] = std::int64_t{fault.bit};
    event.fields["bits"] = std::int64_t{fault.width};
  }
  if (!fault.trouble || landing.memory) event.fields["place"] = name_of(fault.place);
  if (const auto& occupant = landing.occupant) {
    event.fields.insert({{"process", occupant->id}, {"program", occupant->program}});
  }
  if (fault.core) event.fields["core"] = std::int64_t{*fault.core};
  if (landing.memory) event.fields["physical"] = fmt::format("{:#x}", landing.memory->value);
  return event;
}

}  // namespace

Injector::Injector(const Surroundings& surroundings, Telemetry& telemetry, const Plan& plan)
    : surroundings_(surroundings),
      guest_(surroundings.guest),
      telemetry_(telemetry),
      rate_(plan.rate),
      overlay_(plan.overlay),
      random_(plan.seed),
      rain_(plan.replicas),
      paired_(plan.paired),
      protected_(plan.paired),
      subscription_(telemetry, [this](const Event& event) { observe(event); }) {
  for (Rain& rain : rain_) {
    rain.random.seed(random_());
    if (rate_ == 0) continue;
    rain.next = {};
    advance(rain);
  }
  for (const std::string& spec : plan.specs) pending_.push_back(accept(spec));
}

Injector::Pending Injector::accept(std::string_view spec) {
  const Fault fault = parse_fault(spec, random_);
  Pending pending{std::string{spec}, fault, can_corrupt(spec)};
  try {
    check(pending);
  } catch (const Error& error) {
    fail("fault '{}': {}", spec, error.what());
  }
  return pending;
}

void Injector::check(const Pending& pending) const {
  const Fault& fault = pending.fault;
  if (pending.corrupts && !exposed()) {
    fail("the guest is not protected, and was not started with --overlay");
  }
  if (!paired_ &&
      (fault.copy != Copy::leader || fault.at_recovery || fault.trouble == Trouble::stall)) {
    fail("performance mode has no follower, image or recovery");
  }
  if (fault.copy == Copy::witness && rain_.size() < 3) fail("a witness needs --replicas 3");
  if (const unsigned cpus = guest_.shape().cpus; fault.cpu >= cpus) {
    fail("the guest's CPUs are 0 to {}", cpus - 1);
  }
  if (!fault.process.empty() && guest_.booted())
    fail("TwinVM cannot see a booted guest's processes");
  if (fault.core && std::ranges::count(usable_cores(), *fault.core) == 0) {
    fail("the host cores in use are {}", fmt::join(usable_cores(), ", "));
  }
  if (system_ != nullptr) require_register(fault.place, *system_);
  if (fault.trouble && is_of_device(*fault.trouble)) check_device(fault, surroundings_);
}

std::future<void> Injector::add(std::string_view spec) {
  const std::scoped_lock lock{mutex_};
  Pending& pending = pending_.emplace_back(accept(spec));
  pending.fault.at += running_time();
  return pending.landed.get_future();
}

void Injector::rest(Duration time) {
  const std::scoped_lock lock{mutex_};
  rest_ = time;
  rests_until_ = kNever;
}

void Injector::count_rest_from_now() {
  rests_until_ = Clock::now() + rest_;
  for (Rain& rain : rain_) rain.next = std::max(rain.next, running_time() + rest_);
}

std::vector<std::string> Injector::unspent() const {
  const std::scoped_lock lock{mutex_};
  std::vector<std::string> specs;
  for (const Pending& pending : pending_) {
    if (!pending.has_landed) specs.push_back(pending.spec);
  }
  return specs;
}

void Injector::check_symbol(const Pending& pending, Replica& replica) const {
  const auto* memory = std::get_if<Memory>(&pending.fault.place);
  if (memory == nullptr || memory->symbol.empty() || memory->in_library ||
      !pending.fault.process.empty())
    return;
  if (!guest_.locate(replica.platform(), 0, memory->symbol)) {
    fail(
        "fault '{0}': the guest has no symbol '{1}'; for one in a library, write lib:{1}, and for "
        "one in another program, add process=PROGRAM",
        pending.spec, memory->symbol);
  }
}

void Injector::begin(Replica& leader) {
  const std::scoped_lock lock{mutex_};
  system_ = &leader.hardware().system();
  for (const Pending& pending : pending_) {
    require_register(pending.fault.place, *system_);
    check_symbol(pending, leader);
  }
  origin_ = Clock::now();
}

void Injector::expose(ImagePages image) {
  const std::scoped_lock lock{mutex_};
  image_ = std::move(image);
}

Duration Injector::running_time() const {
  return origin_ == kNever ? Duration{} : stopped_.value_or(Clock::now()) - origin_;
}

void Injector::advance(Rain& rain) const {
  constexpr double kLongestGap = 1e8;
  const double uniform = std::ldexp(static_cast<double>(rain.random() >> 11), -53);
  const double seconds = -std::log1p(-uniform) * static_cast<double>(rain_.size()) / rate_;
  rain.next += std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>{std::min(seconds, kLongestGap)});
}

bool Injector::hits(Role role, Copy copy) const {
  // The follower's thread is the one that owns the image.
  return !paired_ || copy == copy_of(role) || (copy == Copy::image && role == Role::follower);
}

/// Whether a fault is for the calling thread to make, when its time has come.
bool Injector::awaits(const Pending& pending, Role role) const {
  const Fault& fault = pending.fault;
  if (fault.at_recovery || (pending.corrupts && !exposed())) return false;
  if (fault.core) return std::cmp_equal(*fault.core, ::sched_getcpu());
  if (!paired_) return fault.copy == Copy::leader && fault.trouble != Trouble::stall;
  return hits(role, fault.copy);
}

Instant Injector::next_strike(Role role) {
  const std::scoped_lock lock{mutex_};
  if (origin_ == kNever) return kNever;
  if (rests_until_ == kNever && !surroundings_.host.has_events()) count_rest_from_now();
  Duration next = Duration::max();
  for (const Pending& pending : pending_) {
    if (awaits(pending, role)) next = std::min(next, pending.fault.at);
  }
  for (std::size_t i = 0; i < rain_.size() && exposed(); ++i) {
    if (hits(role, kRainCopies.at(i))) next = std::min(next, rain_[i].next);
  }
  if (next == Duration::max()) return kNever;
  return std::max(rests_until_, stopped_ ? Clock::now() + (next - running_time()) : origin_ + next);
}

std::optional<Landing> Injector::land(Fault& fault, Role role, Replica& replica, unsigned cpu) {
  // Only the calling thread's processor is stopped when there are several threads.
  const Victim victim{guest_, replica, fault.cpu.value_or(cpu), image_};
  if (!paired_ && victim.cpu != cpu) return std::nullopt;
  const std::optional<Occupant> occupant = replica.platform().occupant(victim.cpu);
  if (!fault.process.empty() && (!occupant || !occupant->answers_to(fault.process)))
    return std::nullopt;
  if (fault.core) fault.copy = copy_of(role);
  if (fault.any_register) draw_register(fault, random_);
  if (fault.trouble == Trouble::stall) stalled_ = static_cast<int>(role);
  std::optional<Landing> landing =
      !fault.trouble ? flip(fault, victim)
      : is_memory_error(*fault.trouble)
          ? poison(fault, victim)
          : Landing{VirtualAddress{replica.hardware().vcpu(victim.cpu).regs().rip}};
  if (landing) landing->occupant = occupant;
  return landing;
}

/// Returns how many of its repeats are over with this landing.
std::uint64_t Injector::Pending::advance(Duration now) {
  // A device's repeats come in batches, so that the guest still gets to run.
  constexpr Duration kLeastBetweenBatches = 10ms;
  const bool batched = !fault.device.empty();
  std::uint64_t count = 1;
  if (fault.every == 0s && batched) count = fault.times;
  if (fault.every > 0s && batched && has_landed) count = (now - paid_until) / fault.every;
  count = std::min(count, fault.times);
  paid_until = has_landed ? paid_until + fault.every * static_cast<std::int64_t>(count) : now;
  fault.times -= count;
  fault.at = now + (batched ? std::max(fault.every, kLeastBetweenBatches) : fault.every);
  if (auto* memory = std::get_if<Memory>(&fault.place)) memory->offset += fault.step;
  return count;
}

void Injector::strike(Role role, Replica& replica, unsigned cpu) {
  constexpr Duration kRetry = 1ms;
  std::vector<Event> events;
  std::vector<std::promise<void>> landings;
  std::vector<std::pair<Fault, std::uint64_t>> upsets;
  std::uint64_t faults = 0;
  std::unique_lock lock{mutex_};
  const Duration now = running_time();

  for (Pending& pending : pending_) {
    Fault& fault = pending.fault;
    if (fault.at > now || !awaits(pending, role)) continue;
    const auto landing = land(fault, role, replica, cpu);
    if (!landing) {
      fault.at = now + kRetry;
      continue;
    }
    // A storm is one event.
    if (fault.device.empty() || !pending.has_landed) events.push_back(describe(fault, *landing));
    if (landing->memory && fault.step == 0) {
      pending.page = ras::Part::page(name_of(fault.copy), page_of(*landing->memory)).name;
    }
    const std::uint64_t count = pending.advance(now);
    faults += count;
    if (!fault.device.empty()) upsets.emplace_back(fault, count);
    if (!std::exchange(pending.has_landed, true)) landings.push_back(std::move(pending.landed));
  }
  pending_.remove_if([](const Pending& pending) { return pending.fault.times == 0; });

  for (std::size_t i = 0; i < rain_.size() && exposed(); ++i) {
    for (; hits(role, kRainCopies.at(i)) && rain_[i].next <= now; advance(rain_[i])) {
      Fault fault = draw_fault(rain_[i].random, system_->cpuid().xsave_components());
      fault.copy = paired_ ? kRainCopies.at(i) : Copy::leader;
      const auto landing = land(fault, role, replica, cpu);
      if (landing) events.push_back(describe(fault, *landing));
      faults += landing ? 1 : 0;
    }
  }
  // Otherwise flips that take longer than the gaps between them would pile up without end.
  if (!stopped_) origin_ += running_time() - now;
  lock.unlock();

  telemetry_.count([&](Statistics& statistics) { statistics.faults_injected += faults; });
  for (Event& event : events) telemetry_.emit(std::move(event));
  for (const auto& [fault, count] : upsets) upset_device(fault, count, surroundings_);
  for (std::promise<void>& landing : landings) landing.set_value();
}

void Injector::observe(const Event& event) {
  const std::scoped_lock lock{mutex_};
  const auto is_reliable = [&] { return event.fields.at("mode") == Event::Value{"reliable"}; };
  switch (event.kind) {
    case Event::Kind::removal:
      // The bad cell stays behind in the old backing.
      pending_.remove_if([&](const Pending& pending) {
        return !pending.page.empty() && event.fields.at("name") == Event::Value{pending.page};
      });
      break;
    case Event::Kind::divergence:
      // The signal is about to be put back.
      if (Clock::now() < rests_until_) rests_until_ = kNever;
      stalled_ = kNobody;
      if (event.fields.contains("outvoted")) break;  // No rollback follows.
      [[fallthrough]];
    case Event::Kind::pause: stopped_ = stopped_.value_or(Clock::now()); break;
    case Event::Kind::rollback:
      // Not sooner, as the next restore would wipe it out before it had any effect.
      for (Pending& pending : pending_) {
        if (std::exchange(pending.fault.at_recovery, false)) pending.fault.at = {};
      }
      [[fallthrough]];
    case Event::Kind::resume:
      if (stopped_ && origin_ != kNever) origin_ += Clock::now() - *stopped_;
      stopped_.reset();
      break;
    case Event::Kind::switch_requested: protected_ = protected_ && is_reliable(); break;
    case Event::Kind::mode_switch:
      // The rain that was withheld from an unprotected guest is not made up for.
      for (Rain& rain : rain_) {
        while (!exposed() && rain.next <= running_time()) advance(rain);
      }
      protected_ = paired_ = is_reliable();
      break;
    default: break;
  }
}

}  // namespace twinvm::inject
