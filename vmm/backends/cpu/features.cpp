// Features by name: those of each level, and those that a host lacks.

#include <fmt/format.h>
#include <strings.h>

#include <array>

#include "backends/cpu/cpuid.h"
#include "backends/cpu/xsave_layout.h"
#include "base/error.h"

namespace twinvm::cpu {
namespace {

/// A register of feature bits.
struct FeatureWord {
  std::uint32_t leaf;
  std::uint32_t subleaf;
  std::uint32_t CpuidEntry::*field;
  std::string_view register_name;
  std::array<std::uint32_t, 3> levels;  ///< The bits of x86-64-v2, v3 and v4.
  std::string_view names;               ///< BIT=NAME for each that processors differ in.
};

constexpr std::array<FeatureWord, 10> kFeatureWords{{
    {leaf::kFeatures,
     0,
     &CpuidEntry::ecx,
     "ECX",
     {0x8098'2201, 0xb4d8'3201, 0xb4d8'3201},
     " 0=sse3 1=pclmulqdq 9=ssse3 12=fma 13=cx16 19=sse4_1 20=sse4_2 22=movbe 23=popcnt 25=aes"
     " 26=xsave 28=avx 29=f16c "},
    {leaf::kFeatures,
     0,
     &CpuidEntry::edx,
     "EDX",
     {0x078b'fbfd, 0x078b'fbfd, 0x078b'fbfd},
     " 7=mce 12=mtrr 14=mca 27=ss "},
    {leaf::kExtendedFeatures,
     0,
     &CpuidEntry::ebx,
     "EBX",
     {0, 0x128, 0xd003'0128},
     " 0=fsgsbase 3=bmi1 5=avx2 7=smep 8=bmi2 9=erms 10=invpcid 16=avx512f 17=avx512dq 19=adx"
     " 20=smap 21=avx512ifma 23=clflushopt 24=clwb 28=avx512cd 29=sha_ni 30=avx512bw 31=avx512vl "},
    {leaf::kExtendedFeatures,
     0,
     &CpuidEntry::ecx,
     "ECX",
     {},
     " 1=avx512vbmi 6=avx512_vbmi2 8=gfni 9=vaes 10=vpclmulqdq 11=avx512_vnni 12=avx512_bitalg"
     " 14=avx512_vpopcntdq "},
    {leaf::kExtendedFeatures,
     0,
     &CpuidEntry::edx,
     "EDX",
     {},
     " 4=fsrm 8=avx512_vp2intersect 23=avx512_fp16 "},
    {leaf::kExtendedFeatures,
     1,
     &CpuidEntry::eax,
     "EAX",
     {},
     " 0=sha512 1=sm3 2=sm4 4=avx_vnni 5=avx512_bf16 10=fzrm 11=fsrs 12=fsrc 23=avx_ifma "},
    {leaf::kExtendedFeatures,
     1,
     &CpuidEntry::edx,
     "EDX",
     {},
     " 4=avx_vnni_int8 5=avx_ne_convert 10=avx_vnni_int16 "},
    {leaf::kXsave,
     0,
     &CpuidEntry::eax,
     "EAX",
     {0, 0x07, 0xe7},
     " 2=avx-state 5=opmask-state 6=zmm-state 7=zmm16-state "},
    {leaf::kAmdFeatures,
     0,
     &CpuidEntry::ecx,
     "ECX",
     {0x01, 0x21, 0x21},
     " 0=lahf_lm 5=abm 6=sse4a 8=3dnowprefetch 11=xop 16=fma4 21=tbm "},
    {leaf::kAmdFeatures,
     0,
     &CpuidEntry::edx,
     "EDX",
     {0x2010'0800, 0x2010'0800, 0x2010'0800},
     " 11=syscall 20=nx 22=mmxext 25=fxsr_opt 26=pdpe1gb 29=lm "},
}};

constexpr std::array kLevelNames{"x86-64-v2", "x86-64-v3", "x86-64-v4", "host"};

std::string feature_name(const FeatureWord& word, unsigned bit) {
  const std::string key = fmt::format(" {}=", bit);
  const std::size_t at = word.names.find(key);
  if (at == std::string_view::npos) {
    return fmt::format("bit {} of {} in CPUID leaf {:#x}", bit, word.register_name, word.leaf);
  }
  const std::string_view rest = word.names.substr(at + key.size());
  return std::string{rest.substr(0, rest.find(' '))};
}

std::uint32_t bits_of(const Cpuid& cpuid, const FeatureWord& word) {
  const std::uint32_t bits = cpuid.query(word.leaf, word.subleaf).*word.field;
  if (word.leaf != leaf::kFeatures || word.field != &CpuidEntry::edx) return bits;
  return bits & ~(kCountsProcessors | (cpuid.for_program ? kIdleInPrograms : 0));
}

void name_missing(const FeatureWord& word, std::uint32_t wanted, const Cpuid& offered,
                  std::vector<std::string>& names) {
  const std::uint32_t missing = wanted & ~bits_of(offered, word);
  for (unsigned bit = 0; bit < 32; ++bit) {
    if ((missing >> bit & 1) != 0) names.push_back(feature_name(word, bit));
  }
}

}  // namespace

Level parse_level(std::string_view text) {
  for (std::size_t i = 0; i < kLevelNames.size(); ++i) {
    if (::strcasecmp(std::string{text}.c_str(), kLevelNames[i]) == 0) return static_cast<Level>(i);
  }
  fail("'{}' is not a processor; the processors are {}", text, fmt::join(kLevelNames, ", "));
}

std::string_view name_of(Level level) { return kLevelNames.at(static_cast<std::size_t>(level)); }

Cpuid limit_to(Level level, Cpuid host) {
  if (level == Level::host) return host;
  std::vector<std::string> missing;
  for (const FeatureWord& word : kFeatureWords) {
    const std::uint32_t bits = word.levels.at(static_cast<std::size_t>(level));
    name_missing(word, bits, host, missing);
    if (CpuidEntry* entry = host.find(word.leaf, word.subleaf)) entry->*word.field &= bits;
  }
  if (!missing.empty()) {
    fail("this host cannot offer --cpu {}: it lacks {}", name_of(level), fmt::join(missing, ", "));
  }
  keep_components(host, host.xsave_components());
  if (CpuidEntry* sizes = host.find(leaf::kAmdSizes)) sizes->ebx = 0;
  host.intercepts.cpuid = false;  // Not every host can.
  return host;
}

std::vector<std::string> missing_features(const Cpuid& wanted, const Cpuid& offered) {
  std::vector<std::string> names;
  for (const FeatureWord& word : kFeatureWords) {
    name_missing(word, bits_of(wanted, word), offered, names);
  }
  // XRSTOR runs as it is, on areas that the guest has sized and filled by what it was told.
  if (wanted.has_avx512() && offered.has_avx512() &&
      XsaveLayout{wanted}.components() != XsaveLayout{offered}.components()) {
    names.emplace_back("the other vendor's XSAVE layout for AVX-512");
  }
  if (wanted.intercepts.rdtsc && !offered.intercepts.rdtsc) {
    names.emplace_back("a way to intercept RDTSC");
  }
  if (wanted.intercepts.cpuid && !offered.intercepts.cpuid) {
    names.emplace_back("a way to intercept CPUID");
  }
  return names;
}

}  // namespace twinvm::cpu
