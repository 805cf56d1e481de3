#include "base/overloaded.h"
#include "tools/campaign/report/report.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

/// A spreadsheet takes a cell for a formula by its first letter, quoted or not, but for text after
/// an apostrophe. Semicolons get quotes too, since some spreadsheets split there.
std::string csv_text(const std::string& text) {
  const std::size_t first = text.find_first_not_of(' ');
  const bool formula = first != std::string::npos && text.find_first_of("=+-@") == first;
  if (!formula && text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = formula ? "\"'" : "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string csv_cell(const Cell::Value& value) {
  return std::visit(
      Overloaded{[](std::monostate) { return std::string{}; },
                 [](std::int64_t number) { return std::to_string(number); },
                 [](VirtualAddress address) { return fmt::format("{:#x}", address.value); },
                 [](const std::string& text) { return csv_text(text); }},
      value);
}

}  // namespace

void write_csv(std::span<const Store> stores, const TextSink& sink) {
  std::string csv;
  for (const Cell& cell : cells_of({})) (csv += cell.name) += ',';
  csv += "database\r\n";
  for (const Store& store : stores) {
    const std::string database = csv_text(printable(store.path()));
    for (const Mode mode : kModes) {
      store.each_row(mode, [&](const Row& row) {
        for (const Cell& cell : cells_of(row)) csv += csv_cell(cell.value) + ',';
        csv += database + "\r\n";
        if (csv.size() >= kMiB) sink(std::exchange(csv, {}));
      });
    }
  }
  sink(csv);
}

}  // namespace twinvm::campaign
