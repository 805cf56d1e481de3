#include "tools/campaign/row.h"

#include <fmt/format.h>

#include "tools/campaign/outputs.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

Cell::Value text_cell(std::string_view text) {
  return text.empty() ? Cell::Value{} : printable(text);
}

Cell::Value time_cell(std::optional<Duration> time) { return time ? time->count() : Cell::Value{}; }

Cell::Value address_cell(const auto& address) {
  return address ? VirtualAddress{address->value} : Cell::Value{};
}

}  // namespace

Row make_row(Mode mode, std::int64_t golden, const experiment::Output& golden_output,
             experiment::Result result) {
  std::string output;
  if (result.output) {
    const std::vector<Deviation> found = deviations(golden_output, *result.output);
    if (!found.empty()) output = found.front().faulty;
    result.output.reset();
  }
  return {mode, golden, std::move(result), output};
}

std::vector<Cell> cells_of(const Row& row) {
  const experiment::Result& result = row.result;
  return {
      {"mode", text_cell(name_of(row.mode))},
      {"id", static_cast<std::int64_t>(result.number)},
      {"golden", row.golden},
      {"target", text_cell(result.target)},
      {"at_ns", result.at.count()},
      {"replica", text_cell(result.replica)},
      {"place", text_cell(result.place)},
      {"bits", text_cell(fmt::format("{}", fmt::join(result.bits, " ")))},
      {"address", address_cell(result.address)},
      {"physical", address_cell(result.physical)},
      {"region", text_cell(result.data.region)},
      {"section", text_cell(result.data.section)},
      {"symbol", text_cell(result.data.symbol)},
      {"instruction", result.instruction},
      {"module", text_cell(result.code.region)},
      {"function", text_cell(result.code.symbol)},
      {"source", text_cell(result.code.source)},
      {"outcome", text_cell(name_of(result.verdict))},
      {"detail", text_cell(result.detail)},
      {"output", text_cell(row.output)},
      {"rejoined", std::int64_t{result.rejoined}},
      {"detection_ns", time_cell(result.detection)},
      {"recovery_ns", time_cell(result.recovery)},
      {"process", result.occupant ? result.occupant->id : Cell::Value{}},
      {"program", text_cell(result.occupant ? result.occupant->program : "")},
      {"executed", result.executed ? static_cast<std::int64_t>(*result.executed) : Cell::Value{}},
      {"object", text_cell(result.object)},
      {"element", text_cell(result.element)},
      {"used_by", text_cell(result.reader.symbol)},
      {"used_at", text_cell(result.reader.source)},
      {"basis", text_cell(name_of(result.basis))},
      {"weight", static_cast<std::int64_t>(result.weight)}};
}

}  // namespace twinvm::campaign
