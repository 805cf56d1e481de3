#include "tools/libvirt/migration.h"

#include "base/units.h"
#include "tools/libvirt/capabilities.h"
#include "tools/libvirt/places.h"

namespace twinvm::libvirt {

using control::done;
using control::text_argument;

void Migration::add_commands(control::Commands& commands) {
  commands["getfd"] = {.parameters = {"fdname"},
                       .run_with_descriptor = [this](const Json& arguments, Fd fd) {
                         descriptors_[text_argument(arguments, "fdname")] = std::move(fd);
                         return done();
                       }};
  commands["closefd"] = {{"fdname"}, [this](const Json& arguments) {
                           const std::string name = text_argument(arguments, "fdname");
                           if (descriptors_.erase(name) == 0) fail("'{}' is no descriptor", name);
                           return done();
                         }};
  commands["migrate"] = {{"uri", "detach", "blk", "inc", "resume"}, [this](const Json& arguments) {
                           for (const char* extra : {"blk", "inc", "resume"}) {
                             if (arguments.value(extra, false))
                               fail("'{}' is not supported", extra);
                           }
                           if (incoming_) fail("the guest has not been restored yet");
                           begin("save-state", text_argument(arguments, "uri"));
                           return done();
                         }};
  commands["migrate-incoming"] = {{"uri"}, [this](const Json& arguments) {
                                    if (!incoming_) fail("this needs -incoming defer");
                                    begin("load-state", text_argument(arguments, "uri"));
                                    return done();
                                  }};
  commands["migrate_cancel"].run = [this](const Json&) {
    cancelled_ = true;  // Writing cannot be interrupted, but libvirt then discards what it got.
    return done();
  };
  commands["query-migrate"].run = [this](const Json&) { return control::at_once(report_); };
  // libvirt asks for events, which it always gets, and lifts a limit on speed that there is not.
  commands["migrate-set-capabilities"] = constant(Json::object());
  commands["migrate-set-parameters"] = constant(Json::object());
  commands["query-migrate-parameters"] = constant(Json::object());
}

Fd Migration::take_stream(const std::string& uri) {
  constexpr std::string_view kScheme = "fd:";
  if (!uri.starts_with(kScheme)) {
    fail("migration to or from '{}' is not supported: use save and restore", uri);
  }
  const std::string name = uri.substr(kScheme.size());
  if (auto entry = descriptors_.extract(name)) return std::move(entry.mapped());
  if (!incoming_) fail("'{}' is no descriptor", name);
  return inherited(static_cast<int>(parse_number(name)));
}

void Migration::begin(const std::string& command, const std::string& uri) {
  if (active()) fail("the guest is already being saved or restored");
  answer_ = transfer_(command, take_stream(uri));
  cancelled_ = false;
  // libvirt must hear of this before it has the reply.
  set_status("setup");
  set_status("active");
}

void Migration::advance() {
  if (!active()) return;
  try {
    if (!answer_()) return;
    set_status(cancelled_ && !incoming_ ? "cancelled" : "completed");
    incoming_ = false;
  } catch (const Error& error) {
    if (incoming_) fail("cannot restore the guest: {}", error.what());
    set_status("failed");
    report_["error-desc"] = error.what();
  }
  answer_ = nullptr;
}

void Migration::set_status(const std::string& status) {
  report_ = {{"status", status}};
  announce_("MIGRATION", report_);
}

}  // namespace twinvm::libvirt
