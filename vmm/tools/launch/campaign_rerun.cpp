// One experiment of a campaign again, to be shown or debugged.

#include <fmt/format.h>

#include <algorithm>

#include "tools/campaign/laboratory.h"
#include "tools/campaign/report/report.h"
#include "tools/campaign/text.h"
#include "tools/experiment/faulty_recording.h"
#include "tools/launch/campaign_golden.h"
#include "tools/launch/campaign_groundwork.h"
#include "tools/launch/campaign_run.h"
#include "tools/launch/debugging.h"
#include "tools/launch/run.h"

namespace twinvm::launch {
namespace {

/// Without a mode, the one that has the experiment. If both have, the one where it did more.
campaign::Row stored_experiment(const campaign::Store& store, const RerunOptions& options) {
  std::vector<campaign::Row> rows;
  for (const Mode mode : campaign::kModes) {
    if (options.mode.value_or(mode) != mode) continue;
    if (auto row = store.row(mode, *options.number)) rows.push_back(std::move(*row));
  }
  if (rows.empty()) {
    fail("{} has no experiment {}{}", store.path(), *options.number,
         options.mode ? fmt::format(" in {} mode", name_of(*options.mode)) : "");
  }
  return std::ranges::max(rows, {}, [](const campaign::Row& row) { return row.result.verdict; });
}

/// gdb gets a recording that starts with the fault, so it can go both ways.
void debug_experiment(const Groundwork& ground, const experiment::Experiment& experiment,
                      experiment::Lab::Settings settings, const std::string& address) {
  constexpr std::uint64_t kSystemCallSize = 2;
  Bytes bytes;
  const std::uint64_t start = experiment::Lab{*ground.sampler, std::move(settings)}.record(
      experiment, state::sink_of(bytes));
  state::Reader reader{state::source_of(bytes), state::Content::recording, "the faulty run"};
  replay::Recording recording{reader};

  std::optional<gdb::Landmark> wrong;
  if (const auto position =
          experiment::first_wrong_output(ground.golden.contents(), start, recording)) {
    const VirtualAddress after{std::get<Record::Exit>(recording.at(*position)->body).regs.rcx};
    wrong = {*position, after - kSystemCallSize, "this system call writes the first wrong output"};
  }
  say(fmt::format("gdb finds the program just after the fault, with nothing to protect it{}",
                  wrong ? "; continue stops at the first wrong output" : ""));
  const std::optional<Occupant>& occupant = experiment.result.occupant;
  debug_recording(*ground.golden.contents().system, recording, address,
                  occupant ? std::to_string(occupant->id) : "", wrong);
}

}  // namespace

int rerun_experiment(const RerunOptions& options) {
  if (options.database.empty() || !options.number) {
    fail("a database and an experiment's id are needed: twinvm campaign rerun --db FILE ID");
  }
  const campaign::Store store = campaign::Store::open(options.database);
  const campaign::Row stored = stored_experiment(store, options);
  campaign::Definition definition = store.definition();
  if (definition.model.hits_monitor())
    fail("a fault in the monitor cannot be repeated, as its memory is never twice the same");
  const hosts::Kind host = host_for_campaign(options.host, definition, &store);
  if (host == hosts::Kind::nested && options.gdb)
    fail("--gdb is for an experiment on a program, outside the nested host");
  if (host == hosts::Kind::nested) return continue_in_nested_host(definition.subject);
  if (!definition.judge.empty() && options.judge.empty()) {
    say(fmt::format("comparing outputs exactly; the campaign had --judge {}",
                    campaign::printable(campaign::shell_words({definition.judge}))));
  }
  definition.judge = options.judge;

  // It is really run, even if its outcome was inferred.
  const Groundwork ground{host, store, stored.golden, definition};
  const campaign::Equipment equipment{
      .mode = stored.mode, .jobs = 1, .patience = host_patience(), .judge = ground.judge};
  const experiment::Experiment experiment =
      ground.sampler->plan({&*options.number, 1}, {stored.mode == Mode::reliable, false}).at(0);
  const bool lands = experiment.result.basis == experiment::Basis::run;
  if (options.gdb && !lands) fail("there is nothing to debug: {}", experiment.result.detail);
  experiment::Result result =
      lands ? experiment::Lab{*ground.sampler, equipment.settings_of(0)}.run(experiment)
            : experiment.result;

  const experiment::Output& output = ground.golden.output();
  campaign::Rerun rerun{.stored = stored.result.verdict};
  if (result.output) rerun.deviations = campaign::deviations(output, *result.output);
  rerun.row = campaign::make_row(stored.mode, stored.golden, output, std::move(result));
  print_out(options.json ? campaign::as_json(rerun) : campaign::as_table(rerun));
  if (options.gdb)
    debug_experiment(ground, experiment,
                     campaign::Equipment{.jobs = 1, .patience = host_patience()}.settings_of(0),
                     *options.gdb);
  return 0;
}

}  // namespace twinvm::launch
