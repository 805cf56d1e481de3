// The tables of a page.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/campaign/report/markup.h"

namespace twinvm::campaign {

/// A name, numbers, and a picture.
inline Markup table_row(const Markup& name, const std::vector<std::string>& numbers,
                        const Markup& picture) {
  Markup cells;
  for (const std::string& number : numbers)
    cells += Markup{R"(<td class="number">{}</td>)", number};
  return Markup{"<tr><td>{}</td>{}<td class=\"wide\">{}</td></tr>\n", name, cells, picture};
}

inline Markup table_of(std::string_view name, const std::vector<std::string_view>& numbers,
                       const Markup& rows) {
  if (rows.empty()) return {};
  Markup cells;
  for (const std::string_view number : numbers)
    cells += Markup{R"(<th class="number">{}</th>)", number};
  return Markup{"<table><tr><th>{}</th>{}<th></th></tr>\n{}</table>", name, cells, rows};
}

inline Markup code(std::string_view text) { return Markup{"<code>{}</code>", text}; }

/// A source file's folders would crowd out the figures, so they show only under the pointer.
inline Markup source_line(std::string_view path) {
  return Markup{R"(<code title="{}">{}</code>)", path, path.substr(path.rfind('/') + 1)};
}

inline Markup ranked(std::string_view rank, const Markup& name) {
  return Markup{R"(<span class="rank">{}</span>{})", rank, name};
}

}  // namespace twinvm::campaign
