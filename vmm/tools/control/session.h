#pragma once

#include "tools/control/commands.h"
#include "tools/control/framer.h"

namespace twinvm::control {

/// One client's side of the QMP conversation, apart from any socket. Commands run one at a time, in
/// the order in which they came.
class Session {
 public:
  /// A client that lets this much pile up unread is dropped.
  static constexpr std::size_t kMostUnsent = 1 * kMiB;

  /// `before_reply` is to announce what has happened, as a command's events precede its reply.
  Session(const Commands& commands, std::function<void()> before_reply);

  /// Whether every Session has this command, whatever its `commands`.
  static bool answers_itself(std::string_view name);

  /// A descriptor that came with the bytes is kept for the next command that takes one.
  void receive(std::string_view bytes, Fd enclosed = {});

  /// Runs the commands that have arrived, until one has to wait.
  void advance();

  void announce(const std::string& message);

  std::string& unsent() { return unsent_; }
  bool waiting() const { return waiting_ != nullptr; }
  bool broken() const { return broken_ || unsent_.size() > kMostUnsent; }

 private:
  void start(const std::string& text);
  Answer dispatch(const Json& request);
  void settle();
  void reply(Json message);
  void refuse(std::string_view error_class, std::string_view description);

  const Commands& commands_;
  std::function<void()> before_reply_;
  Framer framer_;
  Fd enclosed_;
  std::string unsent_;
  std::optional<std::string> id_;  ///< Of the command in hand, as JSON text.
  Answer waiting_;
  bool negotiated_ = false;
  bool broken_ = false;
};

/// An event as it goes on the wire.
std::string event_message(const std::string& name, const Json& data);

}  // namespace twinvm::control
