#include "tools/images/seed.h"

#include <glib.h>

#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/letter_case.h"
#include "base/units.h"
#include "tools/images/archive.h"
#include "tools/images/text.h"

namespace twinvm::images {
namespace {

constexpr std::size_t kLargestSeedFile = 4 * kMiB;

std::string read_typed(const std::string& path) {
  // A pipe could not be read a second time, in the nested host.
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path))
    fail("{} is not a regular file", path);
  if (std::filesystem::exists(path) && std::filesystem::file_size(path) > kLargestSeedFile) {
    fail("{} is larger than {} MiB", path, kLargestSeedFile / kMiB);
  }
  std::string text{text_of(read_file(path))};
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != std::string::npos) {
    fail("{} is in UTF-16: save it as UTF-8", path);
  }
  return text;
}

/// cloud-init goes by the first line, and only logs a file that it does not know.
std::string read_user_data(const std::string& path) {
  constexpr std::array kStarts{"#cloud-config", "#!",
                               "#include",      "#cloud-boothook",
                               "#part-handler", "## template: jinja",
                               "content-type:", "mime-version:"};
  std::string bytes = read_typed(path);
  if (bytes.starts_with("\x1f\x8b")) return bytes;
  std::string text = plain_lines(bytes);
  text.erase(0, text.find_first_not_of(" \t\n"));
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  const std::string start = lowered(text.substr(0, 32));
  if (std::ranges::none_of(kStarts, [&](const char* each) { return start.starts_with(each); })) {
    fail("cloud-init would ignore {}: its first line must be #cloud-config, or start with #!",
         path);
  }
  if (::g_utf8_validate_len(text.data(), text.size(), nullptr) == 0)
    fail("{} is not in UTF-8, which cloud-init needs", path);
  return text;
}

void read_keys(const std::string& path, std::vector<std::string>& keys) {
  std::string text = plain_lines(read_typed(path));
  if (text.find("PRIVATE KEY") != std::string::npos || text.starts_with("PuTTY-User-Key")) {
    fail("{} is a private key, which must stay here: give the public one, whose name ends in .pub",
         path);
  }
  std::ranges::replace(text, '\r', '\n');
  const std::size_t before = keys.size();
  std::istringstream lines{text};
  std::size_t number = 0;
  for (std::string whole; std::getline(lines, whole);) {
    ++number;
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#')) continue;
    // In base64, every key starts with the length of its type's name.
    if (line.find(" AAAA") == std::string_view::npos &&
        line.find("\tAAAA") == std::string_view::npos) {
      fail(
          "line {} of {} is not a public key as OpenSSH writes it, such as \"ssh-ed25519 AAAA...\"",
          number, path);
    }
    keys.emplace_back(line);
  }
  if (keys.size() == before) fail("{} holds no key", path);
}

}  // namespace

Bytes make_seed(const std::string& user_data, const std::vector<std::string>& key_files) {
  const auto dump = [](const nlohmann::json& value) {
    return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  const std::string settings =
      user_data.empty() ? "#cloud-config\n{}\n" : read_user_data(user_data);
  std::vector<std::string> keys;
  for (const std::string& path : key_files) read_keys(path, keys);

  // cloud-init applies the settings once for each id, so the id changes when they do. JSON is YAML.
  const Checksum id = checksum(bytes_of_text(settings), checksum(bytes_of_text(dump(keys))));
  return make_archive("iso9660", "volume-id=cidata,!pad",
                      {{"user-data", settings},
                       {"meta-data", dump({{"instance-id", fmt::format("twinvm-{:016x}", id)},
                                           {"public-keys", keys}})}});
}

}  // namespace twinvm::images
