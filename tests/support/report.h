#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace twinvm::test {

/// What `--report` wrote. A field inside another is named as in "recovery_ms/median". A missing
/// field or one of another type throws.
class Report {
 public:
  explicit Report(const std::string& path);

  std::int64_t count(std::string_view field) const;
  double number(std::string_view field) const;
  std::string text(std::string_view field) const;

  friend std::ostream& operator<<(std::ostream& stream, const Report& report);

 private:
  std::string json_;
};

}  // namespace twinvm::test
