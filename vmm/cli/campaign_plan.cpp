#include "cli/campaign_plan.h"

#include <algorithm>

#include "base/letter_case.h"
#include "base/units.h"
#include "cli/run_options.h"
#include "tools/campaign/text.h"

namespace twinvm::cli {
namespace {

constexpr const char* kCommandKey = "command";
constexpr const char* kExhaustiveKey = "exhaustive";
constexpr std::uint64_t kDefaultExperiments = 1000;

constexpr std::uint64_t kMostJobs = 1024;
constexpr std::uint64_t kMostPoints = 1'000'000;

/// A flag of `campaign run`, and a key of a campaign file.
struct PlanKey {
  using One = std::function<void(const std::string&)>;
  using Many = std::function<void(const Arguments&)>;

  std::string name;
  std::string value;
  std::string help;
  std::variant<One, Many> take;
};

/// A database stores these words and compares them, so each has one spelling. The names of files,
/// symbols and taps stay as they are.
std::string spelling_of(const std::string& word) {
  std::string all = lowered(word);
  for (const char* region : {"heap", "stack", "anonymous", "kernel"}) {
    if (all == fmt::format("region:{}", region)) return all;
  }
  if (all.starts_with("result:")) return all;
  const std::size_t name = std::min(word.find_first_of(":="), word.size());
  return all.substr(0, name) + word.substr(name);
}

Arguments split_lists(const Arguments& lists) {
  constexpr std::size_t kMostItems = 1000;
  Arguments items;
  for (const std::string& list : lists) {
    for (const std::string& word : campaign::split_list(list)) {
      std::string item = spelling_of(word);
      if (std::ranges::count(items, item) == 0) items.push_back(std::move(item));
      if (items.size() > kMostItems) fail("a list can have {} items at most", kMostItems);
    }
  }
  if (items.empty()) fail("the list is empty");
  return items;
}

std::vector<Mode> parse_modes(const Arguments& lists) {
  std::vector<Mode> modes;
  for (const std::string& name : split_lists(lists)) {
    if (name == "both") return {campaign::kModes.begin(), campaign::kModes.end()};
    modes.push_back(parse_mode(name));
  }
  return modes;
}

bool parse_switch(const std::string& text) {
  const std::string word = lowered(text);
  if (word != "on" && word != "true" && word != "off" && word != "false")
    fail("'{}' is neither on nor off", text);
  return word == "on" || word == "true";
}

std::vector<PlanKey> plan_keys(CampaignPlan& plan) {
  campaign::Subject& subject = plan.definition.subject;
  experiment::Model& model = plan.definition.model;
  const auto parsed = [](auto& field, auto parse) -> PlanKey::One {
    return [&field, parse](const std::string& text) { field = parse(std::string{trim(text)}); };
  };
  const auto listed = [](auto& field, auto parse) -> PlanKey::Many {
    return [&field, parse](const Arguments& texts) { field = parse(texts); };
  };
  const auto count = [&](auto& field, std::uint64_t most) {
    return parsed(field, [most](const std::string& text) { return parse_count(text, most); });
  };
  const auto word = [&](std::string& field) { return parsed(field, spelling_of); };
  const auto exact = [](std::string& field) -> PlanKey::One {
    return [&field](const std::string& text) { field = text; };
  };
  return {
      {"db", "FILE", "The SQLite file for the results; one that exists is continued",
       exact(plan.database)},
      {"experiments", "N", "How many in each mode (default 1000)",
       count(plan.goal.experiments, launch::kMostExperiments)},
      {"margin", "SHARE", "Stop once every share is known this closely, such as 1%",
       parsed(plan.goal.margin, campaign::parse_margin)},
      {"mode", "MODE", "reliable (the default), performance or both",
       listed(plan.modes, parse_modes)},
      {"target", "LIST", fmt::format("Where faults go (default reg,mem): {}", experiment::kTargets),
       listed(model.targets, split_lists)},
      {"fault", "KIND", fmt::format("What they are (default single): {}", experiment::kFaults),
       word(model.fault)},
      {"scope", "SCOPE",
       "program: its own data, from main on (the default); process: libraries and start-up too; "
       "machine: all RAM, as for a kernel",
       word(model.scope)},
      {kExhaustiveKey, "", "Cover every bit at every instruction, instead of a sample",
       parsed(model.exhaustive, parse_switch)},
      {"prune", "on|off", "Infer the outcomes that need no run (default on)",
       parsed(plan.prunes, parse_switch)},
      {"ranking", "N",
       "The most runs to spend on ranking variables (default 500, or half the experiments)",
       parsed(plan.ranking,
              [](const std::string& text) {
                return text == "0" ? 0 : parse_count(text, launch::kMostExperiments);
              })},
      {"window", "FROM..TO", "Only in this part of the run, such as 10ms..1s",
       parsed(model.window, std::identity{})},
      {"function", "NAME", "Only while this function runs",
       parsed(model.function, std::identity{})},
      {"replica", "WHICH", "In reliable mode: leader, follower or either (the default)",
       word(model.replica)},
      {"seed", "N", "For drawing the faults (default 1)",
       parsed(plan.definition.seed, parse_number)},
      {"judge", "COMMAND",
       "Is given a golden and a faulty output as files, and ends with 0 to accept it",
       exact(plan.definition.judge)},
      {"jobs", "N", "Experiments at a time (default: as many as the cores allow)",
       count(plan.jobs, kMostJobs)},
      {"shard", "I/N", "Run only this part, for campaign merge",
       parsed(plan.goal.shard, campaign::parse_shard)},
      {"golden", "FILE", "Use the golden run of this database", exact(plan.golden)},
      {"input", "FILE", "The guest's stdin (default: this one, unless it is a terminal)",
       exact(plan.input)},
      {"interval", "TIME", "Between checkpoints (default 10ms)",
       parsed(subject.interval, parse_interval)},
      {"points", "N",
       "With --scope machine, about how many moments faults can strike at (default 1000)",
       count(subject.points, kMostPoints)},
      {"memory", "SIZE", "The guest's RAM, such as 512M or 2G",
       parsed(subject.memory, parse_memory)},
      {"cpus", "N", "The guest's processors (default 1)", parsed(subject.cpus, parse_cpus)},
      {"cpu", "LEVEL", kCpuHelp,
       parsed(subject.cpu,
              [](const std::string& text) { return name_of(cpu::parse_level(text)); })},
      {"host", "HOST", kHostHelp, parsed(plan.host, hosts::parse)},
      {"kernel", "FILE", "Boot this instead of running a program", exact(subject.kernel)},
      {"initrd", "FILE", "An initial RAM disk, or a Multiboot module", exact(subject.initrd)},
      {"append", "TEXT", "Arguments for the kernel", exact(subject.append)},
      {"disk", "FILE[,ro]", "A raw disk image, which is never changed; repeatable",
       listed(subject.disks, std::identity{})},
      {"net", "KIND", "A network for the golden run: user, user,restrict or tap=NAME",
       word(subject.network)},
      {kCommandKey, "", "", listed(subject.command, std::identity{})}};
}

void apply_setting(const PlanKey& key, const campaign::Setting& setting) {
  if (const auto* take = std::get_if<PlanKey::Many>(&key.take)) return (*take)(setting.values);
  if (setting.values.size() != 1) fail("it takes one value, not a list");
  std::get<PlanKey::One>(key.take)(setting.values.front());
}

void check_plan(const CampaignPlan& plan) {
  const campaign::Subject& subject = plan.definition.subject;
  if (plan.database.empty()) fail("--db FILE is missing: it says where the results go");
  if (!subject.command.empty() && !subject.kernel.empty()) {
    fail("a campaign is on a program or on a --kernel, not on both");
  }
  const bool has_devices = !subject.initrd.empty() || !subject.append.empty() ||
                           !subject.disks.empty() || !subject.network.empty();
  if (has_devices && subject.kernel.empty())
    fail("--initrd, --append, --disk and --net need a --kernel");
  if (plan.goal.margin && plan.goal.shard.count > 1) {
    fail("a shard cannot tell when the whole has reached a --margin; give --experiments instead");
  }
}

}  // namespace

std::uint64_t parse_count(const std::string& text, std::uint64_t most) {
  const std::uint64_t count = parse_number(text);
  if (count < 1 || count > most) fail("{} is out of range; it can be 1 to {}", text, most);
  return count;
}

void CampaignFlags::declare(Command& command) {
  command.option("--file", "FILE", "A TOML file with these options as keys, and `command`", file_);
  for (CampaignPlan unused; const PlanKey& key : plan_keys(unused)) {
    if (key.name == kCommandKey) continue;
    if (key.name == kExhaustiveKey) {
      command.flag("--" + key.name, key.help, exhaustive_);
    } else if (std::holds_alternative<PlanKey::Many>(key.take)) {
      command.option("--" + key.name, key.value, key.help, given_[key.name]);
    } else {
      command.option("--" + key.name, key.value, key.help,
                     [this, name = key.name](const std::string& text) { given_[name] = {text}; });
    }
  }
  command.rest("PROGRAM", "The program and its arguments, best after --; or a FILE.toml", rest_);
}

Arguments CampaignFlags::take_file() {
  if (rest_.empty() || !lowered(rest_.front()).ends_with(".toml")) return {};
  const Arguments words = std::exchange(rest_, {});
  file_ = words.front();
  return {words.begin() + 1, words.end()};
}

std::vector<campaign::Setting> CampaignFlags::settings() const {
  std::vector<campaign::Setting> settings;
  if (!file_.empty()) {
    Arguments names;
    for (CampaignPlan unused; const PlanKey& key : plan_keys(unused)) names.push_back(key.name);
    settings = campaign::read_settings(campaign::read_campaign_file(file_), file_, names);
  }
  const auto set = [&](const std::string& key, const Arguments& values) {
    if (values.empty()) return;
    std::erase_if(settings, [&](const campaign::Setting& setting) { return setting.key == key; });
    settings.push_back({key, values, "--" + key});
  };
  for (const auto& [key, values] : given_) set(key, values);
  if (exhaustive_) set(kExhaustiveKey, {"true"});
  set(kCommandKey, rest_);
  return settings;
}

CampaignPlan make_plan(const std::vector<campaign::Setting>& settings,
                       const campaign::Definition& base) {
  CampaignPlan plan{.definition = base};
  const std::vector<PlanKey> keys = plan_keys(plan);
  for (const campaign::Setting& setting : settings) {
    try {
      apply_setting(*std::ranges::find(keys, setting.key, &PlanKey::name), setting);
      experiment::check(plan.definition.model);
    } catch (const Error& error) {
      fail("{}: {}", setting.origin, campaign::printable(error.what()));
    }
  }
  const bool is_sample = plan.goal.experiments || plan.goal.margin;
  if (plan.definition.model.exhaustive && is_sample)
    fail("an exhaustive campaign takes neither --experiments nor --margin");
  if (!plan.definition.model.exhaustive && !is_sample) plan.goal.experiments = kDefaultExperiments;
  check_plan(plan);
  return plan;
}

Arguments as_arguments(const std::vector<campaign::Setting>& settings) {
  Arguments flags;
  Arguments program;
  for (const campaign::Setting& setting : settings) {
    if (setting.key == kCommandKey) {
      program = setting.values;
      continue;
    }
    if (setting.key == kExhaustiveKey) {
      if (parse_switch(setting.values.at(0))) flags.push_back("--" + setting.key);
      continue;
    }
    for (const std::string& value : setting.values)
      flags.insert(flags.end(), {"--" + setting.key, value});
  }
  if (!program.empty()) flags.emplace_back("--");
  flags.insert(flags.end(), program.begin(), program.end());
  return flags;
}

}  // namespace twinvm::cli
