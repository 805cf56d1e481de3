#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "devices/apic_timer.h"
#include "devices/interrupt_message.h"

namespace twinvm::devices {

/// What a processor must act on besides interrupts, in this order.
struct CpuSignals {
  bool init = false;                    ///< Reset it.
  std::optional<std::uint8_t> startup;  ///< Start it in real mode at this page.
  bool nmi = false;

  bool any() const { return init || startup || nmi; }
  void serialize(auto& archive) { archive(init, startup, nmi); }
};

/// One processor's xAPIC. Processor 0 starts as firmware leaves it, with the PIC passed through
/// LINT0. The others wait for a start-up message.
class LocalApic {
 public:
  /// A level-triggered interrupt has been served, which the I/O APIC must hear.
  struct EndOfInterrupt {
    std::uint8_t vector;
  };
  using Sent = std::variant<std::monostate, InterruptMessage, EndOfInterrupt>;

  explicit LocalApic(std::uint8_t id = 0);

  std::uint32_t read(unsigned offset, GuestTime now);
  Sent write(unsigned offset, std::uint32_t value, GuestTime now);

  /// The enable bit of IA32_APIC_BASE. Without it, the PIC is wired straight to the processor.
  void set_present(bool present);
  std::uint8_t cr8() const;
  void set_cr8(std::uint8_t value);

  bool addressed_by(const InterruptMessage& message) const;
  void accept(const InterruptMessage& message);
  bool enabled() const;
  std::uint8_t processor_priority() const;
  bool passes_pic() const;

  bool has_interrupt() const;
  /// The vector of the most urgent request, or the spurious one if there is none.
  std::uint8_t acknowledge();

  bool awaits_startup() const { return awaits_startup_; }
  const CpuSignals& signals() const { return signals_; }
  CpuSignals take_signals();

  void advance(GuestTime now);
  GuestTime deadline() const;

  void serialize(auto& archive) {
    archive(requested_, in_service_, level_triggered_, local_vectors_, timer_, signals_, command_,
            spurious_, id_, logical_id_, model_, task_priority_, errors_, new_errors_, present_,
            bootstrap_, awaits_startup_);
  }

 private:
  /// A bit for each vector, in the words that the guest reads.
  struct VectorSet {
    std::array<std::uint32_t, 8> words{};

    void set(std::uint8_t vector, bool value);
    bool contains(std::uint8_t vector) const;
    /// Zero, which is no valid vector, if the set is empty.
    std::uint8_t highest() const;
    void serialize(auto& archive) { archive(words); }
  };

  static constexpr std::size_t kLocalVectors = 6;

  void reset();
  void request(std::uint8_t vector, bool level_triggered);
  void report_error(std::uint8_t error);
  void write_local_vector(unsigned index, std::uint32_t value);
  void write_spurious(std::uint32_t value);
  Sent end_interrupt();
  Sent send();

  VectorSet requested_;
  VectorSet in_service_;
  VectorSet level_triggered_;
  std::array<std::uint32_t, kLocalVectors> local_vectors_{};
  ApicTimer timer_;
  CpuSignals signals_;
  std::uint64_t command_ = 0;
  std::uint32_t spurious_ = 0;
  std::uint8_t id_;
  std::uint8_t logical_id_ = 0;
  std::uint8_t model_ = 0;
  std::uint8_t task_priority_ = 0;
  std::uint8_t errors_ = 0;
  std::uint8_t new_errors_ = 0;  ///< Since the guest last wrote the error register.
  bool present_ = true;
  bool bootstrap_;
  bool awaits_startup_;
};

}  // namespace twinvm::devices
