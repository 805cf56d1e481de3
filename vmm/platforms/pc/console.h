#pragma once

#include <optional>

#include "devices/time.h"
#include "devices/uart.h"
#include "engine/replica/platform.h"

namespace twinvm::pc {

/// What lies between the serial port and TwinVM's standard input and output.
class Console {
 public:
  static constexpr std::uint8_t kEscapeKey = 'A' - '@';  // Ctrl-A

  void print(ByteView text, devices::GuestTime now);
  /// Gives the port as much input as it has room for.
  void feed(devices::Uart& uart);

  /// Reads what has been typed, and writes output that has waited long enough.
  void attend(World& world, devices::GuestTime now);
  /// Writes as much as the World takes now.
  void flush(World& world);

  /// Sends what is printed from now on to another handle.
  void redirect(Handle to);

  /// Where the oldest output goes.
  Handle target() const {
    return routes.earlier.empty() ? routes.last : routes.earlier.front().first;
  }

  void ignore_input() { input_ended_ = true; }

  /// Whether the guest must wait before it writes more.
  bool congested() const { return output_.size() >= kMostBuffered; }
  bool drained() const { return output_.empty(); }

  /// Set once the user has typed Ctrl-A x, or the output has failed.
  const std::optional<Outcome>& hang_up() const { return hang_up_; }

  devices::GuestTime deadline() const;
  void add_interests(Wakeup& wakeup) const;

  /// Stored apart, as a PC of version 1 has none.
  struct Routes {
    std::vector<std::pair<Handle, std::size_t>> earlier;  ///< With how many bytes wait for each.
    Handle last = Handle::standard_output;

    void serialize(auto& archive) { archive(earlier, last); }
  } routes;

  void serialize(auto& archive) {
    archive(input_, output_, due_, hang_up_, escaped_, input_ended_, output_blocked_);
  }

 private:
  static constexpr std::size_t kMostBuffered = 16 * kKiB;
  /// The guest writes a byte at a time. Collecting them for this long saves most requests.
  static constexpr Duration kBatchTime = 10ms;

  bool wants_input() const { return !input_ended_ && input_.size() < kMostBuffered; }
  void read(World& world);
  void type(std::uint8_t key);

  Bytes input_;
  Bytes output_;
  devices::GuestTime due_{};
  std::optional<Outcome> hang_up_;
  bool escaped_ = false;
  bool input_ended_ = false;
  bool output_blocked_ = false;
};

}  // namespace twinvm::pc
