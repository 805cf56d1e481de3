#include "tools/gdb/registers.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cpu/registers.h"

namespace twinvm::gdb {
namespace {

constexpr std::string_view kCore = "core", kSse = "sse", kAvx512 = "avx512";
constexpr unsigned kX87Registers = 8, kX87Bits = 80, kEmptyTag = 3;

constexpr std::string_view kFlagsType = R"(<flags id="flags" size="4">
<field name="CF" start="0" end="0"/><field name="PF" start="2" end="2"/>
<field name="AF" start="4" end="4"/><field name="ZF" start="6" end="6"/>
<field name="SF" start="7" end="7"/><field name="TF" start="8" end="8"/>
<field name="IF" start="9" end="9"/><field name="DF" start="10" end="10"/>
<field name="OF" start="11" end="11"/><field name="AC" start="18" end="18"/>
</flags>)";

constexpr std::string_view kVectorType = R"(<vector id="v4f" type="ieee_single" count="4"/>
<vector id="v2d" type="ieee_double" count="2"/><vector id="v16i8" type="int8" count="16"/>
<vector id="v8i16" type="int16" count="8"/><vector id="v4i32" type="int32" count="4"/>
<vector id="v2i64" type="int64" count="2"/>
<union id="vec128"><field name="v4_float" type="v4f"/><field name="v2_double" type="v2d"/>
<field name="v16_int8" type="v16i8"/><field name="v8_int16" type="v8i16"/>
<field name="v4_int32" type="v4i32"/><field name="v2_int64" type="v2i64"/>
<field name="uint128" type="uint128"/></union><vector id="v2ui128" type="uint128" count="2"/>)";

// XSAVE keeps one bit for each x87 register, and gdb wants the two of FSAVE.

std::uint32_t full_tags(std::uint16_t abridged) {
  std::uint32_t tags = 0;
  for (unsigned i = 0; i < kX87Registers; ++i)
    tags |= (abridged >> i & 1) != 0 ? 0 : kEmptyTag << 2 * i;
  return tags;
}

std::uint16_t abridged_tags(std::uint32_t full) {
  std::uint16_t tags = 0;
  for (unsigned i = 0; i < kX87Registers; ++i)
    tags |= (full >> 2 * i & kEmptyTag) == kEmptyTag ? 0 : 1 << i;
  return tags;
}

}  // namespace

RegisterFile::RegisterFile(bool booted, const cpu::Cpuid& processor) : booted_(booted) {
  const Registers model;
  const cpu::SpecialRegisters& special = model.special;
  const cpu::VectorState& vector = model.vector;
  std::string_view feature = kCore;
  const auto add = [&](std::string_view name, std::size_t bits, std::string_view type,
                       const auto& field, Kind kind = Kind::plain) {
    const std::size_t offset = bytes_of(field).data() - bytes_of(model).data();
    entries_.push_back(
        {feature, std::string{name}, bits, type, offset, std::min(sizeof field, bits / 8), kind});
  };

  for (const auto& [name, field] : std::span{cpu::kRegisters}.first(cpu::kGeneralRegisters)) {
    add(name, 64, name == "rsp" || name == "rbp" ? "data_ptr" : "int64", model.general.*field);
  }
  add("rip", 64, "code_ptr", model.general.rip);
  add("eflags", 32, "flags", model.general.rflags);
  for (const auto& [name, segment] : {std::pair{"cs", &special.cs},
                                      {"ss", &special.ss},
                                      {"ds", &special.ds},
                                      {"es", &special.es},
                                      {"fs", &special.fs},
                                      {"gs", &special.gs}}) {
    add(name, 32, "int32", segment->selector, Kind::read_only);
  }
  for (unsigned i = 0; i < kX87Registers; ++i) {
    add(fmt::format("st{}", i), kX87Bits, "i387_ext", vector.x87.at(i));
  }
  add("fctrl", 32, "int", vector.x87_control);
  add("fstat", 32, "int", vector.x87_status);
  add("ftag", 32, "int", vector.x87_tags, Kind::x87_tags);
  // Processors keep these at their own discretion.
  for (const char* name : {"fiseg", "fioff", "foseg", "fooff", "fop"}) {
    add(name, 32, "int", model, Kind::absent);
  }

  feature = kSse;
  for (unsigned i = 0; i < vector.xmm.size(); ++i) {
    add(fmt::format("xmm{}", i), 128, "vec128", vector.xmm.at(i));
  }
  add("mxcsr", 32, "int", vector.mxcsr);
  feature = "avx";
  const bool has_avx = (processor.xsave_components() & cpu::VectorState::kAvx) != 0;
  for (unsigned i = 0; has_avx && i < vector.ymm_high.size(); ++i) {
    add(fmt::format("ymm{}h", i), 128, "uint128", vector.ymm_high.at(i));
  }
  feature = kAvx512;
  if (processor.has_avx512()) add_avx512();
  feature = "segments";
  add("fs_base", 64, "int", special.fs.base);
  add("gs_base", 64, "int", special.gs.base);

  feature = booted ? "sys" : "linux";
  if (!booted) {
    add("orig_rax", 64, "int", model, Kind::absent);
    return;
  }
  for (const auto& [name, field] : {std::pair{"cr0", &special.cr0},
                                    {"cr2", &special.cr2},
                                    {"cr3", &special.cr3},
                                    {"cr4", &special.cr4},
                                    {"cr8", &special.cr8},
                                    {"efer", &special.efer}}) {
    add(name, 64, "uint64", *field, Kind::read_only);
  }
}

/// gdb puts each register together from the parts that successive extensions have added.
void RegisterFile::add_avx512() {
  using cpu::VectorState;
  const auto add = [&](std::string name, std::size_t size, std::string_view type,
                       std::size_t offset) {
    entries_.push_back(
        {kAvx512, std::move(name), 8 * size, type, offsetof(Registers, vector) + offset, size});
  };
  for (unsigned i = 0; i < VectorState::kRegistersWithAvx512; ++i) {
    if (i >= VectorState::kRegisters) {
      add(fmt::format("xmm{}", i), 16, "vec128", VectorState::offset_of(i, 0));
      add(fmt::format("ymm{}h", i), 16, "uint128", VectorState::offset_of(i, 16));
    }
    add(fmt::format("zmm{}h", i), 32, "v2ui128", VectorState::offset_of(i, 32));
  }
  for (unsigned i = 0; i < cpu::Avx512State::kMasks; ++i) {
    add(fmt::format("k{}", i), 8, "uint64", offsetof(VectorState, avx512.masks) + 8 * i);
  }
}

std::string RegisterFile::description() const {
  std::string xml = R"(<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd">)"
                    "<target><architecture>i386:x86-64</architecture>";
  if (!booted_) xml += "<osabi>GNU/Linux</osabi>";
  std::string_view feature;
  for (const Entry& entry : entries_) {
    if (entry.feature != feature) {
      if (!feature.empty()) xml += "</feature>";
      feature = entry.feature;
      xml += fmt::format(R"(<feature name="org.gnu.gdb.i386.{}">)", feature);
      xml += feature == kCore                        ? kFlagsType
             : feature == kSse || feature == kAvx512 ? kVectorType
                                                     : "";
    }
    xml += fmt::format(R"(<reg name="{}" bitsize="{}" type="{}"/>)", entry.name, entry.bits,
                       entry.type);
  }
  return xml + "</feature></target>";
}

Bytes RegisterFile::read(const Registers& registers, std::size_t number) const {
  const Entry& entry = entries_.at(number);
  Bytes value(size_of(number));
  if (entry.kind == Kind::x87_tags) {
    store(value, 0, full_tags(registers.vector.x87_tags));
  } else if (entry.kind != Kind::absent) {
    copy_bytes(bytes_of(registers).subspan(entry.offset, entry.size), value);
  }
  return value;
}

bool RegisterFile::write(Registers& registers, std::size_t number, ByteView value) const {
  const Entry& entry = entries_.at(number);
  if (value.size() != size_of(number)) return false;
  if (entry.kind == Kind::read_only) return same_bytes(value, read(registers, number));
  if (entry.kind == Kind::x87_tags) {
    registers.vector.x87_tags = abridged_tags(load<std::uint32_t>(value));
  } else if (entry.kind == Kind::plain) {
    copy_bytes(value.first(entry.size), writable_bytes_of(registers).subspan(entry.offset));
  }
  registers.vector.mxcsr &= UINT16_MAX;  // KVM refuses the reserved bits.
  return true;
}

}  // namespace twinvm::gdb
