// The configurations that are a key and a value on each line.

#include <fnmatch.h>

#include <cstring>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/units.h"
#include "tools/images/entry.h"

namespace twinvm::images {
namespace {

constexpr std::size_t kMostLoaderEntries = 100;

/// Keys are in lower case.
std::vector<std::pair<std::string, std::string>> read_settings(Volumes& volumes,
                                                               const Place& file) {
  std::vector<std::pair<std::string, std::string>> settings;
  std::istringstream lines{volumes.read_text(*file.volume, file.path).value_or("")};
  for (std::string whole; std::getline(lines, whole);) {
    const std::string_view line = trim(whole);
    const std::size_t gap = std::min(line.find_first_of(" \t"), line.size());
    if (!line.starts_with('#'))
      settings.emplace_back(lowered(line.substr(0, gap)), trim(line.substr(gap)));
  }
  return settings;
}

void append_words(std::string& to, const std::string& words) {
  to += (to.empty() ? "" : " ") + words;
}

}  // namespace

std::vector<LoaderEntry> read_loader_entries(Volumes& volumes, const Place& root) {
  constexpr std::string_view kSuffix = ".conf";
  const std::string folder = root.path + "loader/entries/";
  std::vector<LoaderEntry> entries;
  for (const std::string& name : volumes.list(*root.volume, folder)) {
    if (!name.ends_with(kSuffix)) continue;
    if (entries.size() == kMostLoaderEntries)
      fail("{} has more than {} entries", cited(folder), kMostLoaderEntries);
    LoaderEntry& entry =
        entries.emplace_back(LoaderEntry{name.substr(0, name.size() - kSuffix.size())});
    for (const auto& [key, value] : read_settings(volumes, {root.volume, folder + name})) {
      if (key == "title") entry.title = value;
      if (key == "linux") entry.kernel = value;
      if (key == "initrd") append_words(entry.initrds, value);
      if (key == "options") append_words(entry.options, value);
    }
  }
  std::ranges::sort(entries, [](const LoaderEntry& one, const LoaderEntry& other) {
    return ::strverscmp(one.id.c_str(), other.id.c_str()) > 0;
  });
  return entries;
}

Entry resolve(const LoaderEntry& entry, const Place& root) {
  const auto place = [&](const std::string& path) {
    return Place{root.volume, path.empty() || path.starts_with(root.path)
                                  ? path
                                  : root.path + path.substr(path.starts_with('/') ? 1 : 0)};
  };
  Entry resolved{entry.title, place(entry.kernel), {}, entry.options};
  std::istringstream initrds{entry.initrds};
  for (std::string path; initrds >> path;) resolved.initrds.push_back(place(path));
  return resolved;
}

Entry default_of_loader_entries(Volumes& volumes, const Place& root) {
  std::string pattern;
  for (const auto& [key, value] :
       read_settings(volumes, {root.volume, root.path + "loader/loader.conf"})) {
    if (key == "default") pattern = value;
  }
  const std::vector<LoaderEntry> entries = read_loader_entries(volumes, root);
  if (entries.empty()) fail("it has no entry");
  const auto chosen = std::ranges::find_if(entries, [&](const LoaderEntry& entry) {
    return ::fnmatch(pattern.c_str(), entry.id.c_str(), 0) == 0 ||
           ::fnmatch(pattern.c_str(), (entry.id + ".conf").c_str(), 0) == 0;
  });
  return resolve(chosen == entries.end() ? entries.front() : *chosen, root);
}

Entry default_of_extlinux(Volumes& volumes, const Place& configuration) {
  std::vector<LoaderEntry> labels(1);  // The first holds what comes before any label.
  std::string named, marked;
  for (const auto& [key, value] : read_settings(volumes, configuration)) {
    if (key == "label") labels.push_back({value});
    if (key == "default") named = value;
    if (key == "menu" && lowered(value) == "default") marked = labels.back().id;
    if (key == "linux" || key == "kernel") labels.back().kernel = value;
    if (key == "initrd") labels.back().initrds = value;
    if (key == "append") labels.back().options = value;
  }
  if (labels.size() == 1) fail("it has no label");
  auto chosen = std::ranges::find(labels.begin() + 1, labels.end(), marked.empty() ? named : marked,
                                  &LoaderEntry::id);
  if (chosen == labels.end()) chosen = labels.begin() + 1;

  if (chosen->options.empty()) chosen->options = labels.front().options;

  const auto place = [&](const std::string& path) {
    return Place{
        configuration.volume,
        path.empty() ? "" : std::filesystem::path{configuration.path}.parent_path() / path};
  };
  Entry entry{chosen->id, place(chosen->kernel), {}, chosen->options};
  std::istringstream words{chosen->options};
  for (std::string word; words >> word;) {
    if (word.starts_with("initrd=")) chosen->initrds = word.substr(word.find('=') + 1);
  }
  std::istringstream initrds{chosen->initrds};
  for (std::string path; std::getline(initrds, path, ',');) entry.initrds.push_back(place(path));
  return entry;
}

}  // namespace twinvm::images
