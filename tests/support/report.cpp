#include "support/report.h"

#include <nlohmann/json.hpp>

#include "base/fd.h"

namespace twinvm::test {
namespace {

nlohmann::json find(const std::string& json, std::string_view field) {
  return nlohmann::json::parse(json).at(nlohmann::json::json_pointer{"/" + std::string{field}});
}

}  // namespace

Report::Report(const std::string& path) : json_(text_of(read_file(path))) {}

std::int64_t Report::count(std::string_view field) const { return find(json_, field); }
double Report::number(std::string_view field) const { return find(json_, field); }
std::string Report::text(std::string_view field) const { return find(json_, field); }

std::ostream& operator<<(std::ostream& stream, const Report& report) {
  return stream << report.json_;
}

}  // namespace twinvm::test
