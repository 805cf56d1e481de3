#include "devices/local_apic.h"

#include <bit>
#include <utility>

#include "devices/apic_registers.h"
#include "devices/bits.h"

namespace twinvm::devices {
namespace {

using namespace apic;
using Delivery = InterruptMessage::Delivery;

/// An integrated APIC with six local vectors.
constexpr std::uint32_t kVersionValue = 0x5'0014;
constexpr std::uint8_t kFirstLegalVector = 16;
constexpr std::uint8_t kBroadcast = 0xff;
constexpr std::uint8_t kFlatModel = 0xf;
constexpr std::uint32_t kSpuriousWritable = 0x3ff;
constexpr std::uint64_t kCommandWritable = 0xff00'0000'000c'cfff;
/// For the timer, thermal sensor, performance counters, LINT0, LINT1 and errors.
constexpr std::array<std::uint32_t, 6> kVectorWritable{0x3'00ff, 0x1'07ff, 0x1'07ff,
                                                       0x1'a7ff, 0x1'a7ff, 0x1'00ff};

/// Which register of a row `offset` is. Too large if it lies before the row.
constexpr unsigned index_in(unsigned first, unsigned offset) { return (offset - first) / kStride; }

constexpr unsigned kTimer = index_in(kTimerVector, kTimerVector);
constexpr unsigned kLint0 = index_in(kTimerVector, kLint0Vector);
constexpr unsigned kLint1 = index_in(kTimerVector, kLint1Vector);
constexpr unsigned kError = index_in(kTimerVector, kErrorVector);

constexpr unsigned class_of(std::uint8_t priority) { return priority >> 4; }

}  // namespace

LocalApic::LocalApic(std::uint8_t id) : id_(id), bootstrap_(id == 0), awaits_startup_(id != 0) {
  reset();
  if (bootstrap_) {
    spurious_ |= kEnabled;
    local_vectors_[kLint0] = kExternal;
    local_vectors_[kLint1] = kNmi;
  }
}

std::uint32_t LocalApic::read(unsigned offset, GuestTime now) {
  if (!present_) return all_ones(sizeof(std::uint32_t));
  if (offset % kStride != 0) return 0;
  advance(now);
  switch (offset) {
    case kId: return std::uint32_t{id_} << 24;
    case kVersion: return kVersionValue;
    case kTaskPriority: return task_priority_;
    case kProcessorPriority: return processor_priority();
    case kLogicalId: return std::uint32_t{logical_id_} << 24;
    case kDestinationFormat: return std::uint32_t{model_} << 28 | 0x0fff'ffff;
    case kSpurious: return spurious_;
    case kErrors: return errors_;
    case kCommandLow: return field(command_, 0, 32);
    case kCommandHigh: return field(command_, 32, 32);
    case kInitialCount: return timer_.initial_count();
    case kCurrentCount: return timer_.current_count(now);
    case kDivider: return timer_.divide_configuration();
    case kDeferredErrorVector: return kMasked;  // Those errors are found by polling.
    default: break;
  }
  const auto row = [&](unsigned first, const auto& words) {
    const unsigned index = index_in(first, offset);
    return index < words.size() ? words[index] : 0;
  };
  return row(kInService, in_service_.words) | row(kTriggerMode, level_triggered_.words) |
         row(kRequested, requested_.words) | row(kTimerVector, local_vectors_);
}

LocalApic::Sent LocalApic::write(unsigned offset, std::uint32_t value, GuestTime now) {
  if (!present_ || offset % kStride != 0) return {};
  advance(now);
  switch (offset) {
    case kId: id_ = field(value, 24, 8); break;
    case kTaskPriority: task_priority_ = value; break;
    case kEndOfInterrupt: return end_interrupt();
    case kLogicalId: logical_id_ = field(value, 24, 8); break;
    case kDestinationFormat: model_ = field(value, 28, 4); break;
    case kSpurious: write_spurious(value); break;
    case kErrors: errors_ = std::exchange(new_errors_, 0); break;
    case kCommandLow:
    case kCommandHigh:
      set_half(command_, offset == kCommandHigh, value);
      command_ &= kCommandWritable;
      return offset == kCommandLow ? send() : Sent{};
    case kInitialCount: timer_.start(value, now); break;
    case kDivider: timer_.configure_divider(value, now); break;
    default: write_local_vector(index_in(kTimerVector, offset), value); break;
  }
  return {};
}

void LocalApic::set_present(bool present) {
  if (present_ && !present) reset();
  present_ = present;
}

std::uint8_t LocalApic::cr8() const { return class_of(task_priority_); }

void LocalApic::set_cr8(std::uint8_t value) {
  // KVM reports CR8 at every exit, written or not. That must not clear the low bits.
  if (value != cr8()) task_priority_ = value << 4;
}

bool LocalApic::addressed_by(const InterruptMessage& message) const {
  const std::uint8_t destination = message.destination;
  if (destination == kBroadcast) return true;
  if (!message.logical) return destination == id_;
  if (model_ == kFlatModel) return (destination & logical_id_) != 0;
  return field(destination, 4, 4) == field(logical_id_, 4, 4) &&
         field(destination & logical_id_, 0, 4) != 0;
}

void LocalApic::accept(const InterruptMessage& message) {
  if (!present_) return;
  switch (message.delivery) {
    case Delivery::fixed:
    case Delivery::lowest_priority:
      if (enabled()) request(message.vector, message.level_triggered);
      break;
    case Delivery::nmi: signals_.nmi = !awaits_startup_; break;
    case Delivery::init:
      reset();
      signals_ = {.init = true};
      awaits_startup_ = !bootstrap_;
      break;
    case Delivery::startup:
      if (std::exchange(awaits_startup_, false)) signals_.startup = message.vector;
      break;
    default: break;
  }
}

bool LocalApic::enabled() const { return (spurious_ & kEnabled) != 0; }

std::uint8_t LocalApic::processor_priority() const {
  const unsigned serving = class_of(in_service_.highest());
  return class_of(task_priority_) >= serving ? task_priority_ : serving << 4;
}

bool LocalApic::passes_pic() const {
  if (!present_) return bootstrap_;
  return (local_vectors_[kLint0] & (kMasked | kDeliveryMask)) == kExternal;
}

bool LocalApic::has_interrupt() const {
  return enabled() && class_of(requested_.highest()) > class_of(processor_priority());
}

std::uint8_t LocalApic::acknowledge() {
  if (!has_interrupt()) return field(spurious_, 0, 8);
  const std::uint8_t vector = requested_.highest();
  requested_.set(vector, false);
  in_service_.set(vector, true);
  return vector;
}

CpuSignals LocalApic::take_signals() { return std::exchange(signals_, {}); }

void LocalApic::advance(GuestTime now) {
  const std::uint32_t entry = local_vectors_[kTimer];
  if (timer_.advance(now, (entry & kPeriodic) != 0) && (entry & kMasked) == 0) {
    request(field(entry, 0, 8), false);
  }
}

GuestTime LocalApic::deadline() const {
  return (local_vectors_[kTimer] & kMasked) != 0 ? kNoDeadline : timer_.deadline();
}

void LocalApic::reset() {
  requested_ = in_service_ = level_triggered_ = {};
  local_vectors_.fill(kMasked);
  timer_ = {};
  command_ = 0;
  spurious_ = 0xff;
  model_ = kFlatModel;
  logical_id_ = task_priority_ = errors_ = new_errors_ = 0;
}

void LocalApic::request(std::uint8_t vector, bool level_triggered) {
  if (vector < kFirstLegalVector) {
    report_error(kReceivedIllegalVector);
    return;
  }
  requested_.set(vector, true);
  level_triggered_.set(vector, level_triggered);
}

void LocalApic::report_error(std::uint8_t error) {
  new_errors_ |= error;
  const std::uint32_t entry = local_vectors_[kError];
  const std::uint8_t vector = field(entry, 0, 8);
  if ((entry & kMasked) != 0 || vector < kFirstLegalVector) return;
  requested_.set(vector, true);
  level_triggered_.set(vector, false);
}

void LocalApic::write_local_vector(unsigned index, std::uint32_t value) {
  if (index >= local_vectors_.size()) return;
  local_vectors_[index] = (value & kVectorWritable[index]) | (enabled() ? 0 : kMasked);
}

void LocalApic::write_spurious(std::uint32_t value) {
  spurious_ = value & kSpuriousWritable;
  if (enabled()) return;
  for (std::uint32_t& entry : local_vectors_) entry |= kMasked;
}

LocalApic::Sent LocalApic::end_interrupt() {
  const std::uint8_t vector = in_service_.highest();
  in_service_.set(vector, false);
  if (!level_triggered_.contains(vector)) return {};
  return EndOfInterrupt{vector};
}

LocalApic::Sent LocalApic::send() {
  InterruptMessage message = InterruptMessage::from_register(command_);
  const bool level = std::exchange(message.level_triggered, false);
  // The second half of the INIT that the oldest APICs needed.
  if (message.delivery == Delivery::init && level && (command_ & kAssert) == 0) return {};
  if (message.delivery <= Delivery::lowest_priority && message.vector < kFirstLegalVector) {
    report_error(kSentIllegalVector);
  }
  return message;
}

void LocalApic::VectorSet::set(std::uint8_t vector, bool value) {
  set_bit(words[vector / 32], vector % 32, value);
}

bool LocalApic::VectorSet::contains(std::uint8_t vector) const {
  return bit(words[vector / 32], vector % 32);
}

std::uint8_t LocalApic::VectorSet::highest() const {
  for (std::size_t index = words.size(); index-- > 0;) {
    if (words[index] != 0) return index * 32 + std::bit_width(words[index]) - 1;
  }
  return 0;
}

}  // namespace twinvm::devices
