#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/letter_case.h"
#include "cli/commands.h"
#include "tools/control/client.h"
#include "tools/control/watch.h"

namespace twinvm::cli {
namespace {

using control::Json;

struct Verb {
  std::string_view name;
  const char* command = nullptr;
  const char* parameter = nullptr;
};

constexpr std::array<Verb, 14> kVerbs{{{"status", "query-statistics"},
                                       {"health", "query-health"},
                                       {"metrics", "query-metrics"},
                                       {"watch"},
                                       {"pause", "stop"},
                                       {"resume", "cont"},
                                       {"mode", "set-mode", "mode"},
                                       {"inject", "inject-fault", "spec"},
                                       {"checkpoint", "checkpoint"},
                                       {"standby", "attach-standby", "address"},
                                       {"migrate", "migrate-to-standby", "address"},
                                       {"powerdown", "system_powerdown"},
                                       {"reset", "system_reset"},
                                       {"quit", "quit"}}};

constexpr const char* kUsage =
    "SOCKET status | health | metrics | watch | pause | resume | mode MODE | inject SPEC | "
    "checkpoint | standby ADDRESS | migrate ADDRESS | powerdown | reset | quit";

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

void print_health(Json health) {
  const Json parts = health["parts"];
  health.erase("parts");
  health.erase("queue");
  print_fields(health);
  constexpr std::string_view kRow = "{:<8}{:<24}{:>10}{:>13}{:>7}{:>10.1f}  {}\n";
  if (parts.empty()) return;
  fmt::print("\n{:<32}{:>10}{:>13}{:>7}{:>10}\n", "", "corrected", "recoverable", "fatal",
             "an hour");
  for (const Json& part : parts) {
    fmt::print(kRow, part.value("part", ""), part.value("name", ""), part.value("corrected", 0ULL),
               part.value("recoverable", 0ULL), part.value("fatal", 0ULL),
               part.value("per_hour", 0.0), part.value("state", ""));
  }
}

int ctl(const Arguments& words) {
  if (words.size() < 2) fail("usage: twinvm ctl {}", kUsage);
  const auto* verb = std::ranges::find(kVerbs, lowered(words[1]), &Verb::name);
  if (verb == kVerbs.end()) fail("'{}' is unknown; usage: twinvm ctl {}", words[1], kUsage);
  if (words.size() != (verb->parameter != nullptr ? 3 : 2)) fail("usage: twinvm ctl {}", kUsage);

  control::Client client{words[0]};
  const bool terminal = ::isatty(STDOUT_FILENO) != 0;
  if (verb->command == nullptr) return control::watch(client, terminal);

  if (verb->name == "standby" || verb->name == "migrate") client.wait_without_limit();
  Json arguments = Json::object();
  if (verb->parameter != nullptr) arguments[verb->parameter] = words[2];
  const Json result = client.execute(verb->command, arguments);
  if (result.is_string()) {
    fmt::print("{}", result.get<std::string>());
  } else if (terminal && verb->name == "health") {
    print_health(result);
  } else if (terminal) {
    print_fields(result);
  } else {
    fmt::print("{}\n", control::to_text(result));
  }
  return 0;
}

}  // namespace

Arguments ctl_verbs() {
  Arguments names;
  for (const Verb& verb : kVerbs) names.emplace_back(verb.name);
  return names;
}

void add_ctl(Command twinvm) {
  const auto words = std::make_shared<Arguments>();
  Command command = twinvm.subcommand("ctl", "Control a guest that was started with --qmp");
  command.rest("REQUEST", kUsage, *words);
  command.action([words] { return ctl(*words); });
}

}  // namespace twinvm::cli
