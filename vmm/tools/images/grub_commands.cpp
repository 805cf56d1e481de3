// The Interpreter's commands and its menu.

#include "base/error.h"
#include "base/letter_case.h"
#include "tools/images/grub.h"

namespace twinvm::images {
namespace grub {
namespace {

/// As GRUB passes it to Linux.
std::string as_argument(const std::string& word) {
  std::string text;
  for (const char letter : word) {
    if (letter == '\\' || letter == '\'' || letter == '"') text += '\\';
    text += letter;
  }
  return word.find(' ') == std::string::npos ? text : '"' + text + '"';
}

/// The value of `--name=VALUE` or `--name VALUE`.
std::optional<std::string> option(std::span<const std::string> words, const std::string& name) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at].starts_with(name + '=')) return words[at].substr(name.size() + 1);
    if (words[at] == name && at + 1 < words.size()) return words[at + 1];
  }
  return std::nullopt;
}

}  // namespace

Interpreter::Interpreter(Volumes& volumes, const Place& configuration)
    : volumes_(volumes), configuration_(configuration) {
  const std::string& volume = configuration.volume->name;
  const std::string folder = fmt::format(
      "({}){}", volume, std::filesystem::path{configuration.path}.parent_path().native());
  variables_ = {{"root", volume},
                {"prefix", folder},
                {"config_directory", folder},
                {"grub_platform", "pc"},
                {"grub_cpu", "i386"}};
}

Entry Interpreter::boot_default() {
  source(configuration_);
  std::istringstream choices{value_of("default")};
  while (entry_.kernel.volume == nullptr && !menu_.empty()) {
    std::string choice;
    std::getline(choices, choice, '>');
    const std::vector<Item> menu = std::exchange(menu_, {});
    const auto chosen = std::ranges::find_if(menu, [&](const Item& item) {
      return !choice.empty() && (choice == item.id || choice == item.words[0] ||
                                 choice == std::to_string(&item - menu.data()));
    });
    const Item& item = chosen == menu.end() ? menu.front() : *chosen;
    if (item.ready) return *item.ready;
    entry_.title = item.words[0];
    returning_ = false;
    call(*item.body, item.words);
  }
  return entry_;
}

bool Interpreter::command(const std::string& name, Arguments arguments) {
  if (name == "[" && !arguments.empty()) return test(arguments.first(arguments.size() - 1));
  if (name == "test") return test(arguments);
  if (name == "load_env") return load_environment(arguments);
  if (name == "search" || name.starts_with("search.")) return search(name, arguments);
  if (const auto function = functions_.find(name); function != functions_.end())
    return call(*function->second, arguments);
  if (name == "blscfg") add_loader_entries();
  set(name);
  if (arguments.empty()) return name != "false";

  if (name == "source" || name == "." || name == "configfile")
    return source(place_of(arguments[0]));
  if (name == "set") set(arguments[0]);
  if (name == "unset") variables_.erase(arguments[0]);
  if (name == "linux" || name == "linux16" || name == "linuxefi") {
    entry_ = {entry_.title, place_of(arguments[0]), {}, "BOOT_IMAGE=" + as_argument(arguments[0])};
    for (const std::string& word : arguments.subspan(1))
      entry_.arguments += ' ' + as_argument(word);
  } else if (name == "initrd" || name == "initrd16" || name == "initrdefi") {
    entry_.initrds.clear();
    for (const std::string& path : arguments) entry_.initrds.push_back(place_of(path));
  }
  return true;
}

void Interpreter::add_item(const Words& words, const Block& body) {
  Words plain;
  for (auto word = words.begin() + 1; word < words.end(); ++word) {
    const bool has_value =
        *word == "--class" || *word == "--users" || *word == "--hotkey" || *word == "--id";
    if (!word->starts_with("--")) plain.push_back(*word);
    if (has_value && word + 1 != words.end()) ++word;
  }
  if (!plain.empty()) menu_.push_back({option(words, "--id").value_or(""), plain, &body});
}

/// Fedora's GRUB makes its menu from these, and expands variables in them.
void Interpreter::add_loader_entries() {
  Place root = place_of(value_of("boot").empty() ? "/" : '(' + value_of("boot") + ")/");
  // They lie beside GRUB's own folder, which may be deep in a btrfs subvolume.
  const std::string beside =
      std::filesystem::path{configuration_.path}.parent_path().parent_path() / "";
  if (!volumes_.has(*root.volume, "/loader/entries/")) root.path = beside;
  for (LoaderEntry entry : read_loader_entries(volumes_, root)) {
    for (std::string* value : {&entry.kernel, &entry.initrds, &entry.options}) {
      *value = expand(std::array{parse_quoted(*value)}).front();
    }
    menu_.push_back({entry.id, {entry.title}, nullptr, resolve(entry, root)});
  }
}

bool Interpreter::load_environment(Arguments arguments) {
  const auto [volume, path] = place_of(
      option(arguments, "-f")
          .value_or(option(arguments, "--file").value_or(value_of("prefix") + "/grubenv")));
  const std::optional<std::string> text = volumes_.read_text(*volume, path);
  std::istringstream lines{text.value_or("")};
  for (std::string line; std::getline(lines, line);) {
    // GRUB would clear a choice for one boot only, and nothing here writes to the disk.
    if (!line.starts_with('#') && !line.starts_with("next_entry=")) set(line);
  }
  return text.has_value();
}

bool Interpreter::search(const std::string& name, Arguments arguments) {
  const auto given = [&](const char* word, const char* letter) {
    return std::ranges::count(arguments, word) + std::ranges::count(arguments, letter) != 0;
  };
  Words operands;
  std::string variable;
  for (auto word = arguments.begin(); word < arguments.end(); ++word) {
    if (!word->starts_with('-')) operands.push_back(*word);
    if (word->starts_with("--set=")) variable = word->substr(word->find('=') + 1);
    if (word->starts_with("--hint") && word->find('=') == std::string::npos &&
        word + 1 != arguments.end())
      ++word;
  }
  if (operands.empty()) return false;
  const bool is_short = name != "search";
  const std::string& wanted = is_short ? operands.front() : operands.back();
  if (operands.size() > 1) variable = operands[is_short ? 1 : 0];

  const auto found = std::ranges::find_if(volumes_.all(), [&](const Volume& volume) {
    if (name == "search.fs_uuid" || given("--fs-uuid", "-u"))
      return lowered(volume.uuid) == lowered(wanted);
    if (name == "search.fs_label" || given("--label", "-l")) return volume.label == wanted;
    return volumes_.has(volume, wanted);
  });
  if (found == volumes_.all().end()) return false;
  variables_[variable.empty() ? "root" : variable] = found->name;
  return true;
}

/// A device that is unknown, such as one of the machine that built the image, is taken to be the
/// one with the configuration.
Place Interpreter::place_of(std::string path) const {
  std::string device = value_of("root");
  if (const std::size_t end = path.find(')'); path.starts_with('(') && end != std::string::npos) {
    device = path.substr(1, end - 1);
    path.erase(0, end + 1);
  }
  if (device.starts_with("hd")) device.replace(0, 2, "loop");
  const Volume* volume = volumes_.find(device);
  return {volume != nullptr && !volume->type.empty() ? volume : configuration_.volume,
          (std::filesystem::path{"/"} / path).lexically_normal()};
}

}  // namespace grub

Entry default_of_grub(Volumes& volumes, const Place& configuration) {
  return grub::Interpreter{volumes, configuration}.boot_default();
}

}  // namespace twinvm::images
