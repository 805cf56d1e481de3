#pragma once

#include "tools/gdb/connection.h"
#include "tools/gdb/motion.h"

namespace twinvm::gdb {

/// Answers one gdb, in all-stop mode.
class Session {
 public:
  enum class End {
    released,  ///< gdb has detached or gone, or the guest has ended.
    killed,
  };

  Session(Connection& connection, Motion& motion);

  End serve();

 private:
  using Text = std::string_view;

  // ---- session.cpp: the packets that move the guest
  std::string answer(Text packet);
  std::string resume_as_listed(Text actions);
  std::string resume(Order order, Text signal = {});
  std::string describe_stop();
  std::string describe_end();
  std::string change_breakpoint(Text arguments, bool insert);
  std::string change_watch(Text arguments, bool insert);

  // ---- queries.cpp: those that look at it or change it
  std::string query(Text packet);
  std::string transfer(Text arguments);
  std::string choose_thread(Text arguments);
  std::string read_registers();
  std::string write_registers(Text values);
  std::string read_register(Text number);
  std::string write_register(Text arguments);
  std::string read_memory(Text arguments);
  std::string write_memory(Text arguments, bool binary);
  std::string list_threads();

  /// Nothing for "any" or "all". Throws Malformed for a thread that does not exist.
  std::optional<ThreadId> parse_thread(Text text) const;
  bool exists(ThreadId thread) const;

  static constexpr const char* kDone = "OK";
  static constexpr const char* kRefused = "E01";

  Connection& connection_;
  Motion& motion_;
  Inferior& inferior_;
  RegisterFile registers_;
  Addresses breakpoints_;
  Ranges watches_;
  Stop stop_;
  ThreadId stopped_ = 0;
  ThreadId selected_ = 0;            ///< Whose registers and memory are meant.
  std::optional<ThreadId> to_step_;  ///< By the packets that name no thread.
  std::optional<End> end_;
};

}  // namespace twinvm::gdb
