#include "tools/campaign/report/charts.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

constexpr double kChartWidth = 560;
constexpr double kRowHeight = 10;
constexpr double kAxisHeight = 16;

std::string outcomes_text(const Tally& tally) {
  std::string text;
  for (const Verdict verdict : kVerdicts) {
    if (tally.count(verdict) == 0) continue;
    text +=
        fmt::format("{}{} {}", text.empty() ? "" : ", ", tally.count(verdict), name_of(verdict));
  }
  return text;
}

/// The commonest outcome other than masked, if there is any.
Verdict striking_outcome(const Tally& tally) {
  if (tally.unmasked() == 0) return Verdict::masked;
  return *std::max_element(kVerdicts.begin() + 1, kVerdicts.end(),
                           [&](Verdict a, Verdict b) { return tally.count(a) < tally.count(b); });
}

Markup chart_text(double x, double y, std::string_view anchor, std::string_view text) {
  return Markup{R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text};
}

Markup chart(std::string_view title, double height, const Markup& contents) {
  return Markup{R"(<svg class="chart" role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)",
                title, kChartWidth, height, contents};
}

/// Rows of cells, each in the colour of what went wrong there, and the stronger the more did.
class HeatMap {
 public:
  HeatMap(double label_width, std::size_t columns)
      : left_(label_width),
        cell_width_((kChartWidth - label_width) / static_cast<double>(columns)) {}

  void add_row(std::string_view name, std::string_view label) {
    bottom_ += kRowHeight;
    if (!name.empty()) svg_ += chart_text(0, bottom_ - 2, "start", name);
    svg_ += chart_text(left_ - 5, bottom_ - 2, "end", label);
  }

  void add_gap() { bottom_ += kRowHeight / 2; }

  void add_cell(std::size_t column, const Tally& tally, std::string_view what) {
    const double harmed = tally.share(tally.unmasked()).value;
    svg_ += Markup{R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" class="{}" )"
                   R"(opacity="{:.2f}"><title>{}: {}</title></rect>)",
                   x_of(column),
                   bottom_ - kRowHeight,
                   cell_width_ - 1,
                   kRowHeight - 1,
                   name_of(striking_outcome(tally)),
                   harmed == 0 ? 1 : 0.4 + 0.6 * harmed,
                   what,
                   outcomes_text(tally)};
  }

  void add_tick(std::size_t column, std::string_view anchor, std::string_view text) {
    svg_ += chart_text(x_of(column), bottom_ + kAxisHeight - 4, anchor, text);
  }

  Markup finish(std::string_view title) const { return chart(title, bottom_ + kAxisHeight, svg_); }

 private:
  double x_of(std::size_t column) const {
    return left_ + static_cast<double>(column) * cell_width_;
  }

  double left_;
  double cell_width_;
  double bottom_ = 0;
  Markup svg_;
};

void add_register(HeatMap& map, const std::string& name, const std::map<unsigned, Tally>& bits,
                  unsigned columns) {
  const unsigned bits_per_cell = std::bit_ceil(bits.rbegin()->first / columns + 1);
  std::map<unsigned, Tally> cells;
  for (const auto& [bit, tally] : bits) cells[bit / bits_per_cell] += tally;
  map.add_row("", bits_per_cell == 1 ? name : fmt::format("{} ×{}", name, bits_per_cell));
  for (const auto& [column, tally] : cells) {
    const unsigned first = column * bits_per_cell;
    map.add_cell(column, tally,
                 bits_per_cell == 1
                     ? fmt::format("{}, bit {}", name, first)
                     : fmt::format("{}, bits {} to {}", name, first, first + bits_per_cell - 1));
  }
}

void add_addresses(HeatMap& map, std::string_view name, std::span<const Hit> hits, Duration step,
                   std::size_t columns) {
  std::map<std::size_t, Tally> cells;
  for (const Hit& hit : hits)
    cells[std::min<std::size_t>(hit.at / step, columns - 1)].add(hit.verdict);
  map.add_row(name, fmt::format("{:x}", hits.front().address));
  for (const auto& [column, tally] : cells) {
    map.add_cell(column, tally,
                 fmt::format("{:#x} to {:#x}, at {}", hits.front().address, hits.back().address,
                             time_text(step * column)));
  }
}

/// A region's name has little room beside its first row.
std::string short_name(const std::string& name) {
  constexpr std::size_t kLongest = 14;
  return name.size() <= kLongest ? name : printable(name.substr(0, kLongest - 1)) + "…";
}

}  // namespace

Markup interval_bar(const Estimate& estimate, double full, std::string_view colour) {
  const Estimate percent = estimate * (full > 0 ? 100 / full : 0);
  return Markup{R"(<svg class="bar" viewBox="0 0 100 10" preserveAspectRatio="none">)"
                R"(<rect width="{0:.2f}" height="10" class="{1}"/>)"
                R"(<path d="M{2:.2f} 2v6m0 -3H{3:.2f}m0 -3v6"/></svg>)",
                percent.value, colour, percent.low, percent.high};
}

Markup outcome_bar(const Tally& tally) {
  Markup parts;
  double right = 100;
  for (const Verdict verdict : kVerdicts) {
    if (tally.count(verdict) == 0) continue;
    const double width = tally.share(verdict).value * 100;
    right -= width;
    parts += Markup{R"(<rect x="{:.2f}" width="{:.2f}" height="10" class="{}"/>)", right, width,
                    name_of(verdict)};
  }
  return Markup{R"(<svg class="bar" viewBox="0 0 100 10" preserveAspectRatio="none">)"
                "<title>{}</title>{}</svg>",
                outcomes_text(tally), parts};
}

Markup register_map(const Variant& variant) {
  constexpr unsigned kColumns = 64;
  constexpr double kLabelWidth = 64;
  if (variant.register_bits.empty()) return {};
  std::vector<std::string> names;
  for (const auto& entry : variant.register_bits) names.push_back(entry.first);
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return ::strverscmp(a.c_str(), b.c_str()) < 0;
  });
  HeatMap map{kLabelWidth, kColumns};
  for (const std::string& name : names)
    add_register(map, name, variant.register_bits.at(name), kColumns);
  for (unsigned bit = 0; bit < kColumns; bit += 8) map.add_tick(bit, "start", std::to_string(bit));
  return map.finish("Outcomes by register and bit");
}

Markup memory_map(const Variant& variant) {
  constexpr std::size_t kColumns = 48;
  constexpr std::size_t kRows = 32;
  constexpr double kLabelWidth = 176;
  std::size_t count = 0;
  for (const auto& entry : variant.hits) count += entry.second.size();
  if (count == 0) return {};
  const Duration longest = std::ranges::max(variant.golden_runs, {}, &GoldenRun::duration).duration;
  const Duration step = std::max<Duration>(longest / kColumns, 1ns);

  // Addresses are too sparse for a scale. A row has an even share of the faults, and so of memory.
  HeatMap map{kLabelWidth, kColumns};
  for (const auto& [region, hits] : variant.hits) {
    const std::size_t rows = std::clamp<std::size_t>(hits.size() * kRows / count, 1, hits.size());
    for (std::size_t row = 0; row < rows; ++row) {
      const std::size_t first = hits.size() * row / rows;
      add_addresses(map, row == 0 ? short_name(region) : "",
                    std::span{hits}.subspan(first, hits.size() * (row + 1) / rows - first), step,
                    kColumns);
    }
    map.add_gap();
  }
  map.add_tick(0, "start", "0");
  map.add_tick(kColumns / 2, "middle", time_text(longest / 2));
  map.add_tick(kColumns, "end", time_text(longest));
  return map.finish("Outcomes by time and address");
}

Markup histogram(const Times& times) {
  constexpr std::array kDecades{"1 us",  "10 us",  "100 us", "1 ms",
                                "10 ms", "100 ms", "1 s",    "10 s"};
  constexpr int kBinsPerDecade = 5;
  constexpr int kBins = kDecades.size() * kBinsPerDecade;
  constexpr double kBinWidth = kChartWidth / kBins;
  constexpr double kHeight = 70;
  if (times.kept.empty()) return {};
  std::array<double, kBins> counts{};
  for (const Duration time : times.kept) {
    const double decades = std::log10(std::max(to_seconds(time) * 1e6, 1.0));
    ++counts.at(std::min(static_cast<int>(decades * kBinsPerDecade), kBins - 1));
  }
  Markup svg{R"(<path d="M0 {}H{}"/>)", kHeight, kChartWidth};
  for (int bin = 0; bin < kBins; ++bin) {
    const double height = kHeight * counts[bin] / std::ranges::max(counts);
    if (counts[bin] > 0) {
      svg += Markup{R"(<rect x="{0}" y="{1:.1f}" width="{2}" height="{3:.1f}" class="neutral">)"
                    "<title>{4} experiments</title></rect>",
                    bin * kBinWidth,
                    kHeight - height,
                    kBinWidth - 1,
                    height,
                    counts[bin] * static_cast<double>(times.stride)};
    }
    if (bin % kBinsPerDecade != 0) continue;
    svg += Markup{R"(<path d="M{} {}v{}"/>)", bin * kBinWidth, kHeight, kAxisHeight - 4};
    svg += chart_text(bin * kBinWidth + 3, kHeight + kAxisHeight - 4, "start",
                      kDecades.at(bin / kBinsPerDecade));
  }
  return chart("How often each time was measured", kHeight + kAxisHeight, svg);
}

}  // namespace twinvm::campaign
