#include "devices/uart.h"

#include <linux/serial_reg.h>

#include <algorithm>
#include <array>
#include <utility>

#include "devices/bits.h"

namespace twinvm::devices {
namespace {

constexpr std::size_t kFifoSize = 16;
constexpr std::array<std::size_t, 4> kTriggerLevels{1, 4, 8, 14};
constexpr std::uint8_t kFifosEnabled = 0xc0;
constexpr std::uint8_t kAllInterrupts = UART_IER_RDI | UART_IER_THRI | UART_IER_RLSI | UART_IER_MSI;
constexpr std::uint8_t kModemControls =
    UART_MCR_DTR | UART_MCR_RTS | UART_MCR_OUT1 | UART_MCR_OUT2 | UART_MCR_LOOP;

/// A guest that has looked at the line status this often without sending is waiting for input.
constexpr std::uint8_t kPollsOfAListener = 8;

}  // namespace

std::uint8_t Uart::read(unsigned offset) {
  const bool divisor_shown = (line_control_ & UART_LCR_DLAB) != 0;
  switch (offset) {
    case UART_RX: return divisor_shown ? field(divisor_, 0, 8) : read_data();
    case UART_IER: return divisor_shown ? field(divisor_, 8, 8) : enabled_interrupts_;
    case UART_IIR: return read_identification();
    case UART_LCR: return line_control_;
    case UART_MCR: return modem_control_;
    case UART_LSR: return read_line_status();
    case UART_MSR: return modem_lines() | std::exchange(modem_changes_, 0);
    default: return scratch_;
  }
}

void Uart::write(unsigned offset, std::uint8_t value) {
  if ((line_control_ & UART_LCR_DLAB) != 0 && offset <= UART_DLM) {
    set_masked(divisor_, 0xff << 8 * offset, value << 8 * offset);
    return;
  }
  switch (offset) {
    case UART_TX: transmit(value); break;
    case UART_IER: enable_interrupts(value); break;
    case UART_FCR: control_fifo(value); break;
    case UART_LCR: line_control_ = value; break;
    case UART_MCR: control_modem(value); break;
    case UART_SCR: scratch_ = value; break;
    default: break;
  }
}

bool Uart::interrupt() const { return cause() != UART_IIR_NO_INT; }

std::size_t Uart::room() const { return listening() ? capacity() - input_.size() : 0; }

std::size_t Uart::receive(ByteView input) {
  const ByteView taken = input.first(std::min(input.size(), room()));
  input_.insert(input_.end(), taken.begin(), taken.end());
  return taken.size();
}

Bytes Uart::take_output() {
  if (!can_transmit()) transmit_interrupt_ = true;
  return std::exchange(output_, {});
}

std::uint8_t Uart::read_data() {
  if (input_.empty()) return 0;
  const std::uint8_t value = input_.front();
  input_.erase(input_.begin());
  return value;
}

std::uint8_t Uart::read_identification() {
  const std::uint8_t reported = cause();
  if (reported == UART_IIR_THRI) transmit_interrupt_ = false;
  return reported | ((fifo_control_ & UART_FCR_ENABLE_FIFO) != 0 ? kFifosEnabled : 0);
}

std::uint8_t Uart::read_line_status() {
  if (spare_polls_ < kPollsOfAListener) ++spare_polls_;
  return (input_.empty() ? 0 : UART_LSR_DR) | (std::exchange(overrun_, false) ? UART_LSR_OE : 0) |
         (can_transmit() ? UART_LSR_THRE | UART_LSR_TEMT : 0);
}

void Uart::transmit(std::uint8_t value) {
  if (spare_polls_ > 0 && spare_polls_ < kPollsOfAListener) --spare_polls_;
  if ((modem_control_ & UART_MCR_LOOP) == 0) {
    // A guest that saw an empty transmitter may send a whole FIFO without looking again.
    if (output_.size() < kOutputLimit + kFifoSize) output_.push_back(value);
  } else if (input_.size() < capacity()) {
    input_.push_back(value);
  } else {
    overrun_ = true;
    if (capacity() == 1) input_.back() = value;
  }
  transmit_interrupt_ = can_transmit();
}

void Uart::enable_interrupts(std::uint8_t value) {
  if ((value & ~enabled_interrupts_ & UART_IER_THRI) != 0) transmit_interrupt_ = can_transmit();
  enabled_interrupts_ = value & kAllInterrupts;
  spare_polls_ = 0;
}

void Uart::control_fifo(std::uint8_t value) {
  const bool enabled = (value & UART_FCR_ENABLE_FIFO) != 0;
  const bool toggled = ((value ^ fifo_control_) & UART_FCR_ENABLE_FIFO) != 0;
  if (toggled || (enabled && (value & UART_FCR_CLEAR_RCVR) != 0)) input_.clear();
  fifo_control_ = enabled ? value & (UART_FCR_ENABLE_FIFO | UART_FCR_TRIGGER_MASK) : 0;
  spare_polls_ = 0;
}

void Uart::control_modem(std::uint8_t value) {
  const std::uint8_t before = modem_lines();
  modem_control_ = value & kModemControls;
  const std::uint8_t after = modem_lines();
  // Each line's change bit is four places below it. A ring counts only when it ends.
  modem_changes_ |= ((before ^ after) & ~(after & UART_MSR_RI)) >> 4;
}

std::uint8_t Uart::cause() const {
  const auto enabled = [&](std::uint8_t kind) { return (enabled_interrupts_ & kind) != 0; };
  if (enabled(UART_IER_RLSI) && overrun_) return UART_IIR_RLSI;
  if (enabled(UART_IER_RDI) && !input_.empty()) {
    // On this line, the four character times before a timeout have always passed.
    const bool triggered = input_.size() >= kTriggerLevels[UART_FCR_R_TRIG_BITS(fifo_control_)];
    return triggered ? UART_IIR_RDI : UART_IIR_RX_TIMEOUT;
  }
  if (enabled(UART_IER_THRI) && transmit_interrupt_) return UART_IIR_THRI;
  if (enabled(UART_IER_MSI) && modem_changes_ != 0) return UART_IIR_MSI;
  return UART_IIR_NO_INT;
}

std::uint8_t Uart::modem_lines() const {
  if ((modem_control_ & UART_MCR_LOOP) == 0) return UART_MSR_CTS | UART_MSR_DSR | UART_MSR_DCD;
  const auto wire = [&](int from, int to) { return (modem_control_ & from) != 0 ? to : 0; };
  return wire(UART_MCR_RTS, UART_MSR_CTS) | wire(UART_MCR_DTR, UART_MSR_DSR) |
         wire(UART_MCR_OUT1, UART_MSR_RI) | wire(UART_MCR_OUT2, UART_MSR_DCD);
}

std::size_t Uart::capacity() const {
  return (fifo_control_ & UART_FCR_ENABLE_FIFO) != 0 ? kFifoSize : 1;
}

bool Uart::listening() const {
  if ((modem_control_ & UART_MCR_LOOP) != 0) return false;
  // Linux looks for the chip by enabling every interrupt for a moment, with the line disconnected.
  const bool probing =
      enabled_interrupts_ == kAllInterrupts && (modem_control_ & UART_MCR_OUT2) == 0;
  return ((enabled_interrupts_ & UART_IER_RDI) != 0 && !probing) ||
         spare_polls_ == kPollsOfAListener;
}

}  // namespace twinvm::devices
