#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace twinvm::campaign {

/// What a flag, or a key of a campaign file, says.
struct Setting {
  std::string key;
  std::vector<std::string> values;
  std::string origin;  ///< For messages: "--jobs", or "FILE:LINE: jobs".
};

/// The text of a campaign file. Throws an Error if it is too large to be one.
std::string read_campaign_file(const std::string& path);

/// Reads a campaign file, which is TOML, in the order of its lines. Throws an Error that gives the
/// line of what is malformed, or of a key that is not among `keys`.
std::vector<Setting> read_settings(std::string_view text, const std::string& name,
                                   const std::vector<std::string>& keys);

/// Splits at commas, except for those within brackets, as in a C++ name.
std::vector<std::string> split_list(std::string_view text);

}  // namespace twinvm::campaign
