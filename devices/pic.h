#pragma once

#include <cstdint>
#include <optional>

namespace twinvm::devices {

/// The two cascaded 8259As, with the registers that make a line level-triggered (ELCR).
class Pic {
 public:
  static constexpr unsigned kLines = 16;

  static bool claims(std::uint16_t port);
  std::uint8_t read(std::uint16_t port);
  void write(std::uint16_t port, std::uint8_t value);

  void set_line(unsigned irq, bool level);
  bool interrupt() const { return primary_.next().has_value(); }
  /// The vector of the most urgent request, or the spurious one if there is none.
  std::uint8_t acknowledge();

  void serialize(auto& archive) { archive(primary_, secondary_); }

 private:
  class Chip {
   public:
    std::uint8_t read(bool data_port);
    void write_command(std::uint8_t value);
    void write_data(std::uint8_t value);
    std::uint8_t level_triggered() const { return level_triggered_; }
    void set_level_triggered(std::uint8_t lines) { level_triggered_ = lines; }

    void set_line(unsigned line, bool level);
    void set_cascade(bool level) { cascade_ = level; }
    /// The line that the chip wants served.
    std::optional<unsigned> next() const;
    std::uint8_t acknowledge();

    void serialize(auto& archive) {
      archive(levels_, edges_, level_triggered_, mask_, in_service_, first_vector_, most_urgent_,
              words_due_, cascade_, auto_eoi_, rotate_on_auto_eoi_, special_mask_, fully_nested_,
              read_in_service_, poll_);
    }

   private:
    void initialise(std::uint8_t value);
    void end_or_rotate(std::uint8_t value);
    std::uint8_t requests() const;
    std::uint8_t blocking() const;
    std::optional<unsigned> first_of(std::uint8_t lines) const;

    std::uint8_t levels_ = 0;
    std::uint8_t edges_ = 0;
    std::uint8_t level_triggered_ = 0;
    std::uint8_t mask_ = 0xff;
    std::uint8_t in_service_ = 0;
    std::uint8_t first_vector_ = 0;
    std::uint8_t most_urgent_ = 0;
    std::uint8_t words_due_ = 0;  ///< A bit for each initialisation word still to come.
    bool cascade_ = false;        ///< The secondary chip's output.
    bool auto_eoi_ = false;
    bool rotate_on_auto_eoi_ = false;
    bool special_mask_ = false;
    bool fully_nested_ = false;
    bool read_in_service_ = false;
    bool poll_ = false;
  };

  Chip& chip_at(std::uint16_t port);
  void update_cascade() { primary_.set_cascade(secondary_.next().has_value()); }

  Chip primary_;
  Chip secondary_;
};

}  // namespace twinvm::devices
