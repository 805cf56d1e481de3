#include "tools/control/session.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace twinvm::control {
namespace {

constexpr std::array<std::string_view, 3> kOwnCommands{"qmp_capabilities", "query-version",
                                                       "query-commands"};

struct NotFound : Error {
  using Error::Error;
};

/// The specification promises clients ASCII.
std::string on_the_wire(const Json& message) {
  return message.dump(-1, ' ', true, Json::error_handler_t::replace) + "\r\n";
}

/// Clients gauge the protocol by QEMU's version. This is the one whose shapes are followed.
Json version() {
  return {{"qemu", {{"major", 7}, {"minor", 2}, {"micro", 0}}},
          {"package", "twinvm " TWINVM_VERSION}};
}

void check_members(const Json& object, const std::set<std::string>& known, std::string_view what) {
  for (const auto& member : object.items()) {
    if (!known.contains(member.key())) fail("{} '{}' is unexpected", what, member.key());
  }
}

}  // namespace

Session::Session(const Commands& commands, std::function<void()> before_reply)
    : commands_(commands),
      before_reply_(std::move(before_reply)),
      unsent_(on_the_wire({{"QMP", {{"version", version()}, {"capabilities", Json::array()}}}})) {}

bool Session::answers_itself(std::string_view name) {
  return std::ranges::count(kOwnCommands, name) != 0;
}

void Session::receive(std::string_view bytes, Fd enclosed) {
  framer_.feed(bytes);
  if (enclosed) enclosed_ = std::move(enclosed);
}

void Session::advance() {
  if (waiting_) settle();
  while (!waiting_ && !broken()) {
    id_.reset();
    std::optional<std::string> text;
    try {
      text = framer_.next();
    } catch (const Error& error) {
      refuse("GenericError", error.what());
      broken_ = true;
    }
    if (!text) return;
    start(*text);
  }
}

void Session::start(const std::string& text) {
  try {
    waiting_ = dispatch(Json::parse(text, nullptr, false));
  } catch (const NotFound& error) {
    return refuse("CommandNotFound", error.what());
  } catch (const std::exception& error) {
    return refuse("GenericError", error.what());
  }
  settle();
}

Answer Session::dispatch(const Json& request) {
  if (request.is_discarded()) fail("JSON parse error");
  if (!request.is_object()) fail("QMP input must be a JSON object");
  if (request.contains("id")) id_ = to_text(request["id"]);
  check_members(request, {"execute", "arguments", "id"}, "QMP input member");
  if (!request.contains("execute")) fail("QMP input lacks member 'execute'");
  if (!request["execute"].is_string()) fail("QMP input member 'execute' must be a string");
  const Json arguments = request.value("arguments", Json::object());
  if (!arguments.is_object()) fail("QMP input member 'arguments' must be an object");

  const std::string name = request["execute"];
  if (name == "qmp_capabilities") {
    if (negotiated_)
      throw NotFound{"Capabilities negotiation is already complete, command ignored"};
    check_members(arguments, {"enable"}, "Parameter");
    if (!arguments.value("enable", Json::array()).empty()) fail("No capability is available");
    negotiated_ = true;
    return at_once(Json::object());
  }
  if (!negotiated_) throw NotFound{"Expecting capabilities negotiation with 'qmp_capabilities'"};
  if (answers_itself(name)) check_members(arguments, {}, "Parameter");
  if (name == "query-version") return at_once(version());
  if (name == "query-commands") {
    Json names = Json::array();
    for (const std::string_view own : kOwnCommands) names.push_back({{"name", own}});
    for (const auto& command : commands_) names.push_back({{"name", command.first}});
    return at_once(names);
  }
  const auto found = commands_.find(name);
  if (found == commands_.end()) {
    throw NotFound{fmt::format("The command {} has not been found", name)};
  }
  const Command& command = found->second;
  if (!command.any_parameters) check_members(arguments, command.parameters, "Parameter");
  if (command.run) return command.run(arguments);
  if (!enclosed_) fail("No file descriptor supplied via SCM_RIGHTS");
  return command.run_with_descriptor(arguments, std::move(enclosed_));
}

void Session::settle() {
  try {
    const std::optional<Json> value = waiting_();
    if (!value) return;
    before_reply_();
    reply({{"return", *value}});
  } catch (const std::exception& error) {
    refuse("GenericError", error.what());
  }
  waiting_ = nullptr;
}

void Session::reply(Json message) {
  if (id_) message["id"] = Json::parse(*id_);
  unsent_ += on_the_wire(message);
}

void Session::refuse(std::string_view error_class, std::string_view description) {
  reply({{"error", {{"class", error_class}, {"desc", description}}}});
}

void Session::announce(const std::string& message) {
  if (negotiated_ && !broken()) unsent_ += message;
}

std::string event_message(const std::string& name, const Json& data) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  Json message{{"timestamp", {{"seconds", now / 1s}, {"microseconds", now % 1s / 1us}}},
               {"event", name}};
  if (!data.is_null()) message["data"] = data;
  return on_the_wire(message);
}

}  // namespace twinvm::control
