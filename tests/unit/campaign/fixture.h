#pragma once

#include <gmock/gmock.h>

#include "support/scratch.h"
#include "tools/campaign/store.h"

namespace twinvm::campaign {

/// The message of the Error that `action` throws.
inline std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "it was not refused";
}

/// Databases of a made-up campaign: a second of 1000 bits of registers and a million of memory.
class StoreTest : public testing::Test {
 protected:
  Store create(std::string_view name, std::string_view golden = "golden", Duration time = 1s) {
    const double seconds = to_seconds(time);
    return Store::create(scratch_ / name, definition_,
                         {.checksum = checksum_text(bytes_of_text(golden)),
                          .host = "native",
                          .duration = time,
                          .spaces = {{"reg", 1e3, seconds}, {"mem", 1e6, seconds}}},
                         state::source_of(bytes_of_text(golden)));
  }

  static Row row(std::uint64_t number, Verdict verdict, Mode mode = Mode::performance) {
    const bool in_memory = number % 2 == 1;
    return {mode,
            1,
            {.number = number,
             .target = in_memory ? "mem" : "reg",
             .place = in_memory ? "memory" : "rax",
             .verdict = verdict}};
  }

  static std::vector<std::uint64_t> numbers_in(const Store& store) {
    std::vector<std::uint64_t> numbers;
    store.each_row(Mode::performance,
                   [&](const Row& each) { numbers.push_back(each.result.number); });
    return numbers;
  }

  test::Scratch scratch_;
  Definition definition_{.subject = {.command = {"sort", "-r"}}};
};

}  // namespace twinvm::campaign
