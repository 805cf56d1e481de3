#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/bytes.h"

namespace twinvm {

/// Names something that the World holds open. Never a host descriptor, and never used twice.
enum class Handle : std::int64_t { none = -1, standard_input, standard_output, standard_error };

/// What a platform can ask of the World. Each line gives the request's fields, then the reply's.
/// A negative result is an errno. No request blocks on a peer: one that would is EAGAIN, and the
/// platform names the handle in its Wakeup.
enum class Op : std::uint8_t {
  /// args: a clock id → result: nanoseconds.
  clock,
  /// args: a size → data.
  random,
  /// → data: the OutsideEvents since the last call.
  take_events,
  /// handle: a directory, path, args: open's flags and mode → result: a new Handle.
  open,
  /// handle.
  close,
  /// handle, path, args: fstatat's flags → data: a struct stat.
  stat,
  /// handle, args: a size → result: the count, data. One packet, if the handle carries packets.
  read,
  /// handle, data → result: the count.
  write,
  /// handle, args: a size and an offset → result: the count, data.
  read_at,
  /// handle, data, args: an offset → result: the count.
  write_at,
  /// handle, args: 1 for data only.
  sync,
};

/// The most data that one request or reply may carry. It bounds the log.
constexpr std::size_t kLargestTransfer = 1 * kMiB;

struct Request {
  Op op = Op::clock;
  Handle handle = Handle::none;
  std::array<std::int64_t, 4> args{};
  std::string path;
  Bytes data;

  bool operator==(const Request&) const = default;
  void serialize(auto& archive) { archive(op, handle, args, path, data); }
};

struct Reply {
  std::int64_t result = 0;
  Bytes data;

  bool operator==(const Reply&) const = default;
  void serialize(auto& archive) { archive(result, data); }
};

/// Something that happened to the guest without its asking.
struct OutsideEvent {
  enum class Kind : std::int32_t { signal, power_button, reset };

  Kind kind = Kind::signal;
  std::int32_t value = 0;  ///< The signal's number.
};

}  // namespace twinvm
