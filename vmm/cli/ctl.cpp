#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/watch.h"
#include "control/client.h"

namespace twinvm::cli {
namespace {

using control::Json;

struct Verb {
  std::string_view name;
  const char* command = nullptr;
  const char* parameter = nullptr;
};

constexpr std::array<Verb, 10> kVerbs{{{"status", "query-statistics"},
                                       {"watch"},
                                       {"pause", "stop"},
                                       {"resume", "cont"},
                                       {"mode", "set-mode", "mode"},
                                       {"inject", "inject-fault", "spec"},
                                       {"checkpoint", "checkpoint"},
                                       {"powerdown", "system_powerdown"},
                                       {"reset", "system_reset"},
                                       {"quit", "quit"}}};

constexpr const char* kUsage =
    "SOCKET status | watch | pause | resume | mode MODE | inject SPEC | checkpoint | powerdown | "
    "reset | quit";

void print_fields(const Json& object, const std::string& prefix = "") {
  for (const auto& field : object.items()) {
    const Json& value = field.value();
    const std::string name = prefix + field.key();
    if (value.is_object()) {
      print_fields(value, name + ".");
    } else if (value.is_number_float()) {
      fmt::print("{:<24}{:.3f}\n", name, value.get<double>());
    } else if (!value.is_null() && value != "") {
      fmt::print("{:<24}{}\n", name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
}

int ctl(const Arguments& words) {
  if (words.size() < 2) fail("usage: twinvm ctl {}", kUsage);
  const auto* verb = std::ranges::find(kVerbs, words[1], &Verb::name);
  if (verb == kVerbs.end()) fail("'{}' is unknown; usage: twinvm ctl {}", words[1], kUsage);
  if (words.size() != (verb->parameter != nullptr ? 3 : 2)) fail("usage: twinvm ctl {}", kUsage);

  control::Client client{words[0]};
  const bool terminal = ::isatty(STDOUT_FILENO) != 0;
  if (verb->command == nullptr) return watch(client, terminal);

  Json arguments = Json::object();
  if (verb->parameter != nullptr) arguments[verb->parameter] = words[2];
  const Json result = client.execute(verb->command, arguments);
  if (terminal) {
    print_fields(result);
  } else {
    fmt::print("{}\n", control::to_text(result));
  }
  return 0;
}

}  // namespace

void add_ctl(Command twinvm) {
  const auto words = std::make_shared<Arguments>();
  Command command = twinvm.subcommand("ctl", "Control a guest that was started with --qmp");
  command.rest("REQUEST", kUsage, *words);
  command.action([words] { return ctl(*words); });
}

}  // namespace twinvm::cli
