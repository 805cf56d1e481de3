#include "inject/injector.h"

#include <cmath>

#include "base/error.h"

namespace twinvm::inject {
namespace {

constexpr std::array kRainCopies{Copy::leader, Copy::follower};

Event describe(const Fault& fault, const Landing& landing) {
  Event event{Event::Kind::fault,
              {{"replica", std::string{name_of(fault.copy)}},
               {"place", name_of(fault.place)},
               {"bit", std::int64_t{fault.bit}},
               {"bits", std::int64_t{fault.width}},
               {"rip", fmt::format("{:#x}", landing.instruction.value)}}};
  if (landing.memory) event.fields["physical"] = fmt::format("{:#x}", landing.memory->value);
  return event;
}

}  // namespace

Injector::Injector(Guest& guest, Telemetry& telemetry, const Plan& plan)
    : guest_(guest),
      telemetry_(telemetry),
      rate_(plan.rate),
      overlay_(plan.overlay),
      random_(plan.seed),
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
  if (!exposed()) {
    fail("fault '{}': the guest is not protected, and was not started with --overlay", spec);
  }
  if (!paired_ && (fault.copy != Copy::leader || fault.at_recovery)) {
    fail("fault '{}': performance mode has no follower, image or recovery", spec);
  }
  if (const unsigned cpus = guest_.shape().cpus; fault.cpu >= cpus) {
    fail("fault '{}': the guest's CPUs are 0 to {}", spec, cpus - 1);
  }
  return {std::string{spec}, fault};
}

std::future<void> Injector::add(std::string_view spec) {
  const std::scoped_lock lock{mutex_};
  Pending& pending = pending_.emplace_back(accept(spec));
  pending.fault.at += running_time();
  return pending.landed.get_future();
}

std::vector<std::string> Injector::unspent() const {
  const std::scoped_lock lock{mutex_};
  std::vector<std::string> specs;
  for (const Pending& pending : pending_) specs.push_back(pending.spec);
  return specs;
}

void Injector::check_symbol(const Pending& pending, Replica& replica) const {
  const auto* memory = std::get_if<Memory>(&pending.fault.place);
  if (memory == nullptr || memory->symbol.empty() || memory->in_library) return;
  if (!guest_.locate(replica.platform(), memory->symbol)) {
    fail("fault '{0}': the guest has no symbol '{1}'; for one in a library, write lib:{1}",
         pending.spec, memory->symbol);
  }
}

void Injector::begin(Replica& leader) {
  const std::scoped_lock lock{mutex_};
  for (const Pending& pending : pending_) check_symbol(pending, leader);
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
  return !paired_ || (role == Role::leader) == (copy == Copy::leader);
}

Instant Injector::next_strike(Role role) {
  const std::scoped_lock lock{mutex_};
  if (origin_ == kNever || !exposed()) return kNever;
  Duration next = Duration::max();
  for (const Pending& pending : pending_) {
    const Fault& fault = pending.fault;
    const bool exists = paired_ || fault.copy == Copy::leader;
    if (exists && !fault.at_recovery && hits(role, fault.copy)) next = std::min(next, fault.at);
  }
  for (std::size_t i = 0; i < rain_.size(); ++i) {
    if (hits(role, kRainCopies[i])) next = std::min(next, rain_[i].next);
  }
  if (next == Duration::max()) return kNever;
  return stopped_ ? Clock::now() + (next - running_time()) : origin_ + next;
}

void Injector::strike(Role role, Replica& replica, unsigned cpu) {
  constexpr Duration kRetry = 1ms;
  std::vector<Event> events;
  std::list<Pending> spent;
  std::unique_lock lock{mutex_};
  if (!exposed()) return;
  const Duration now = running_time();
  const auto land = [&](const Fault& fault) {
    // Only the calling thread's processor is stopped when there are several threads.
    const unsigned target = fault.cpu.value_or(cpu);
    if (!paired_ && target != cpu) return false;
    const auto landing = flip(fault, {guest_, replica, target, image_});
    if (landing) events.push_back(describe(fault, *landing));
    return landing.has_value();
  };

  for (auto next = pending_.begin(); next != pending_.end();) {
    const auto pending = next++;
    Fault& fault = pending->fault;
    const bool exists = paired_ || fault.copy == Copy::leader;
    if (!exists || fault.at_recovery || fault.at > now || !hits(role, fault.copy)) continue;
    if (land(fault)) {
      spent.splice(spent.end(), pending_, pending);
    } else {
      fault.at = now + kRetry;
    }
  }
  for (std::size_t i = 0; i < rain_.size(); ++i) {
    for (; hits(role, kRainCopies[i]) && rain_[i].next <= now; advance(rain_[i])) {
      Fault fault = draw_fault(rain_[i].random);
      fault.copy = paired_ ? kRainCopies[i] : Copy::leader;
      land(fault);
    }
  }
  lock.unlock();

  telemetry_.count([&](Statistics& statistics) { statistics.faults_injected += events.size(); });
  for (Event& event : events) telemetry_.emit(std::move(event));
  for (Pending& pending : spent) pending.landed.set_value();
}

void Injector::observe(const Event& event) {
  const std::scoped_lock lock{mutex_};
  const auto is_reliable = [&] { return event.fields.at("mode") == Event::Value{"reliable"}; };
  switch (event.kind) {
    case Event::Kind::divergence:
      for (Pending& pending : pending_) {
        if (std::exchange(pending.fault.at_recovery, false)) pending.fault.at = {};
      }
      [[fallthrough]];
    case Event::Kind::pause: stopped_ = stopped_.value_or(Clock::now()); break;
    case Event::Kind::rollback:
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
