#include "platforms/pc/loader/landmarks.h"

namespace twinvm::pc {

Landmarks Landmarks::moved(Slide by) const {
  const auto move = [&](CodeRange& range) { range = {by(range.start), by(range.end)}; };
  Landmarks all = *this;
  all.slide = by;
  if (after_console_write) all.after_console_write = by(*after_console_write);
  if (clock_cells) all.clock_cells = by(*clock_cells);
  if (all.lasting_code) move(*all.lasting_code);
  move(all.entry_code);
  move(all.clock_stubs);
  for (CodeRange& walker : all.table_walkers) move(walker);
  for (AfterXsave& site : all.after_xsave) site.address = by(site.address);
  return all;
}

}  // namespace twinvm::pc
