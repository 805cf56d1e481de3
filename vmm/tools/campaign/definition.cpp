#include "tools/campaign/definition.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/checksum.h"
#include "base/overloaded.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

constexpr std::uintmax_t kFingerprintedAtOnce = 64 * kMiB;

void each_field(auto& definition, const auto& visit) {
  auto& subject = definition.subject;
  visit("command", subject.command);
  visit("kernel", subject.kernel);
  visit("initrd", subject.initrd);
  visit("append", subject.append);
  visit("disk", subject.disks);
  visit("net", subject.network);
  visit("memory", subject.memory);
  visit("cpus", subject.cpus);
  visit("cpu", subject.cpu);
  visit("interval_ns", subject.interval);
  visit("points", subject.points);
  visit("input", subject.input);
  visit("files", subject.files);
  visit("target", definition.model.targets);
  visit("fault", definition.model.fault);
  visit("window", definition.model.window);
  visit("function", definition.model.function);
  visit("replica", definition.model.replica);
  visit("scope", definition.model.scope);
  visit("exhaustive", definition.model.exhaustive);
  visit("seed", definition.seed);
  visit("judge", definition.judge);
}

std::string dump_field(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// A checksum of the start and the size, and for a large file one of the rest after it.
std::optional<std::string> fingerprint(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return std::nullopt;
  std::ifstream file{path, std::ios::binary};
  std::string part(std::min(size, kFingerprintedAtOnce), '\0');
  file.read(part.data(), std::ssize(part));
  std::string sums = checksum_text(bytes_of_text(part + std::to_string(size)));
  if (size == part.size()) return sums;
  Checksum rest = 0;
  while (file.read(part.data(), kMiB).gcount() > 0) {
    rest = checksum(bytes_of_text(part).first(file.gcount()), rest);
  }
  return fmt::format("{} {:016x}", sums, rest);
}

/// A database of format 1 may have only the first checksum.
bool has_fingerprint(const std::map<std::string, std::string>& files, const std::string& name,
                     const std::string& sums) {
  const auto found = files.find(name);
  return found != files.end() &&
         (found->second.starts_with(sums) || sums.starts_with(found->second));
}

/// The file of FILE[,ro][,serial=TEXT] and the like.
std::string file_of_disk(std::string disk) {
  for (std::error_code ignored;
       !std::filesystem::exists(disk, ignored) && disk.find(',') != std::string::npos;) {
    disk.resize(disk.rfind(','));
  }
  return disk;
}

std::filesystem::path find_program(const std::string& name) {
  const char* path = ::secure_getenv("PATH");
  if (name.find('/') != std::string::npos || path == nullptr) return name;
  std::istringstream folders{path};
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path candidate = std::filesystem::path{folder} / name;
    if (::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return name;
}

}  // namespace

std::string checksum_text(ByteView bytes) { return fmt::format("{:016x}", checksum(bytes)); }

void Subject::take_fingerprints(ByteView standard_input) {
  input = standard_input.empty()
              ? "empty"
              : fmt::format("{} bytes, {}", standard_input.size(), checksum_text(standard_input));
  files.clear();
  const auto take = [&](const std::string& name, const std::filesystem::path& path) {
    if (const auto sum = fingerprint(path)) files[printable(name)] = *sum;
  };
  for (const std::string& word : command) {
    take(word, &word == command.data() ? find_program(word) : std::filesystem::path{word});
  }
  take(kernel, kernel);
  take(initrd, initrd);
  for (const std::string& disk : disks) take(disk, file_of_disk(disk));
}

std::string Subject::title() const {
  if (!booted()) return printable(shell_words(command));
  std::vector<std::string> words{"--kernel", kernel};
  if (!initrd.empty()) words.insert(words.end(), {"--initrd", initrd});
  if (!append.empty()) words.insert(words.end(), {"--append", append});
  for (const std::string& disk : disks) words.insert(words.end(), {"--disk", disk});
  return printable(shell_words(words));
}

Fields fields_of(const Definition& definition) {
  Fields fields;
  each_field(
      definition,
      Overloaded{[&](const char* key, Duration time) { fields[key] = dump_field(time.count()); },
                 [&](const char* key, const auto& value) { fields[key] = dump_field(value); }});
  return fields;
}

Definition definition_from(const Fields& fields) {
  const auto read = [&](const char* key, auto& value) {
    try {
      if (fields.contains(key)) nlohmann::json::parse(fields.at(key)).get_to(value);
    } catch (const nlohmann::json::exception&) {
      fail("the campaign's {} is damaged", key);
    }
  };
  // A campaign that names no scope was made when there was only this one.
  Definition definition{.model = {.scope = "machine"}};
  each_field(definition, Overloaded{read, [&](const char* key, Duration& time) {
                                      Duration::rep count = time.count();
                                      read(key, count);
                                      time = Duration{count};
                                    }});
  return definition;
}

std::optional<std::string> difference(const Definition& stored, const Definition& wanted) {
  const Fields theirs = fields_of(stored);
  const Fields ours = fields_of(wanted);
  std::optional<std::string> first;
  each_field(stored, [&](const std::string& key, const auto& /*value*/) {
    if (first || key == "files" || theirs.at(key) == ours.at(key)) return;
    first = printable(fmt::format("its {} is {}, not {}", key, theirs.at(key), ours.at(key)));
  });
  if (first) return first;
  for (const auto& [one, other] : {std::pair{&stored, &wanted}, std::pair{&wanted, &stored}}) {
    for (const auto& [name, sums] : one->subject.files) {
      if (!has_fingerprint(other->subject.files, name, sums))
        return fmt::format("the file {} was not the same", printable(name));
    }
  }
  return std::nullopt;
}

}  // namespace twinvm::campaign
