// The tables, read as a guest would, and the power registers, found through them.

#include <gtest/gtest.h>

#include <numeric>

#include "devices/acpi/aml.h"
#include "devices/acpi/tables.h"
#include "devices/power.h"
#include "support/command.h"
#include "support/scratch.h"

namespace twinvm::devices {
namespace {

std::uint8_t sum(ByteView bytes) { return std::accumulate(bytes.begin(), bytes.end(), 0); }

/// Follows the pointers from the RSDP.
std::map<std::string, Bytes> tables(unsigned cpus) {
  const Bytes image = acpi::build_tables(cpus);
  std::map<std::string, Bytes> found;
  const auto visit = [&](std::uint64_t address) {
    const ByteView rest = ByteView{image}.subspan(address - acpi::kTablesAddress.value);
    return found[std::string{text_of(rest.first(4))}] =
               copy_of(rest.first(load<std::uint32_t>(rest, 4)));
  };
  const Bytes xsdt = visit(load<std::uint64_t>(image, 24));
  for (std::size_t at = 36; at < xsdt.size(); at += 8) visit(load<std::uint64_t>(xsdt, at));
  for (const std::size_t at : {36, 40}) visit(load<std::uint32_t>(found.at("FACP"), at));
  return found;
}

std::uint16_t fadt_port(std::size_t offset) {
  return load<std::uint16_t>(tables(1)["FACP"], offset);
}

TEST(Acpi, EveryTableIsReachableAndSumsToZero) {
  const Bytes image = acpi::build_tables(kMostCpus);
  EXPECT_LE(image.size(), 64 * kKiB);
  EXPECT_EQ(text_of(ByteView{image}.first(8)), "RSD PTR ");
  EXPECT_EQ(sum(ByteView{image}.first(20)), 0);
  EXPECT_EQ(sum(ByteView{image}.first(36)), 0);
  const auto found = tables(kMostCpus);
  for (const char* name : {"XSDT", "FACP", "APIC", "DSDT"})
    EXPECT_EQ(sum(found.at(name)), 0) << name;
  EXPECT_EQ(found.at("FACS").size(), 64);
  EXPECT_EQ(load<std::uint32_t>(found.at("FACP"), 36) % 64, 0);
}

TEST(Acpi, TheMadtListsEachCpu) {
  const Bytes madt = tables(3)["APIC"];
  Bytes ids;
  for (std::size_t at = 44; at < madt.size(); at += madt[at + 1]) {
    if (madt[at] == 0) ids.push_back(madt[at + 3]);
  }
  EXPECT_EQ(ids, (Bytes{0, 1, 2}));
}

TEST(Acpi, PackageLengthsGrowAtTheirLimits) {
  const auto prefix = [](std::size_t body) {
    Bytes scope = acpi::aml::scope("X", {Bytes(body - 4)});
    return Bytes(scope.begin() + 1, scope.end() - static_cast<std::ptrdiff_t>(body));
  };
  EXPECT_EQ(prefix(62), (Bytes{63}));
  EXPECT_EQ(prefix(63), (Bytes{0x41, 0x04}));
  EXPECT_EQ(prefix(4093), (Bytes{0x4f, 0xff}));
  EXPECT_EQ(prefix(4094), (Bytes{0x81, 0x00, 0x01}));
}

TEST(Acpi, IaslDisassemblesAndRecompilesEveryTable) {
  using twinvm::test::run;
  if (run({.arguments = {"sh", "-c", "command -v iasl"}}).status != 0) {
    GTEST_SKIP() << "iasl, from acpica-tools, is not installed";
  }
  const twinvm::test::Scratch scratch;
  for (const auto& [name, bytes] : tables(2)) {
    const auto decoded = run({.arguments = {"iasl", "-d", scratch.write(name, text_of(bytes))}});
    EXPECT_EQ(decoded.status, 0) << decoded;
    EXPECT_EQ((decoded.out + decoded.err).find("Warning"), std::string::npos) << decoded;
    const auto compiled = run({.arguments = {"iasl", "-we", scratch / (name + ".dsl")}});
    EXPECT_EQ(compiled.status, 0) << compiled;
  }
  const std::string source = scratch.read("DSDT.dsl");
  for (const char* term : {"\"PNP0A03\"", "\"PNP0501\"", "\"PNP0B00\"", "\"QEMU0001\"", "_PRT",
                           "_S5", "DWordMemory (ResourceProducer", "0x03F8"}) {
    EXPECT_NE(source.find(term), std::string::npos) << term;
  }
}

TEST(Power, TheButtonRaisesTheSciOnceEnabledUntilCleared) {
  const std::uint16_t events = fadt_port(56);
  Power power;
  power.press_button();
  EXPECT_FALSE(power.interrupt());
  EXPECT_EQ(power.write(events + 2, 2, 0x120), PowerRequest::none);
  EXPECT_TRUE(power.interrupt());
  EXPECT_EQ(power.read(events, 4, 0s), 0x0120'0100);
  EXPECT_EQ(power.write(events, 2, 0x100), PowerRequest::none);
  EXPECT_FALSE(power.interrupt());
}

TEST(Power, OnlySleepTypeFiveTurnsItOff) {
  const std::uint16_t control = fadt_port(64);
  Power power;
  EXPECT_EQ(power.read(control, 2, 0s), 1) << "already in ACPI mode";
  EXPECT_EQ(power.write(control, 2, 3 << 10 | 1 << 13), PowerRequest::none);
  EXPECT_EQ(power.write(control, 2, 5 << 10), PowerRequest::none);
  EXPECT_EQ(power.write(control, 2, 5 << 10 | 1 << 13), PowerRequest::power_off);
}

TEST(Power, TheTimerRunsAtAcpisRateAndWraps) {
  EXPECT_EQ(Power{}.read(fadt_port(76), 4, 1s), 3'579'545);
  EXPECT_EQ(Power{}.read(fadt_port(76), 4, 1200s), 1200 * 3'579'545ULL - (1ULL << 32));
}

TEST(Power, ResetsAndPanics) {
  Power power;
  EXPECT_EQ(power.write(fadt_port(120), 1, tables(1)["FACP"][128]), PowerRequest::reset);
  EXPECT_EQ(power.write(0xcf9, 1, 0x02), PowerRequest::none);
  EXPECT_EQ(power.read(0x64, 1, 0s) & 0x02, 0);
  EXPECT_EQ(power.write(0x64, 1, 0xff), PowerRequest::none);
  EXPECT_EQ(power.write(0x64, 1, 0xfe), PowerRequest::reset);
  EXPECT_EQ(power.read(0x505, 1, 0s), 1);
  EXPECT_EQ(power.write(0x505, 1, 1), PowerRequest::panic);
}

}  // namespace
}  // namespace twinvm::devices
