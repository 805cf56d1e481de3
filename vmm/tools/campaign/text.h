#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "tools/campaign/statistics.h"

namespace twinvm::campaign {

/// Valid UTF-8 on one line that cannot steer a terminal: other bytes become \n, \t or \xNN. Text
/// that has been through here stays as it is.
std::string printable(std::string_view text);

/// Words as they would be typed to a shell.
std::string shell_words(const std::vector<std::string>& words);

std::string time_text(Duration duration);         ///< "1.25 ms"
std::string amount_text(double amount);           ///< "12.3k"
std::string amount_text(const Estimate& amount);  ///< "12.3k (10.1k-14.9k)"
std::string share_text(const Estimate& share);    ///< "12.3% (10.1-14.9)"

}  // namespace twinvm::campaign
