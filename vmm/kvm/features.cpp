#include <fmt/core.h>

#include <array>
#include <string_view>

#include "kvm/cpuid.h"

namespace twinvm::kvm {
namespace {

/// A register of feature bits, and BIT=NAME for each that processors of this age differ in.
struct FeatureWord {
  std::uint32_t leaf;
  __u32 kvm_cpuid_entry2::*field;
  std::string_view register_name;
  std::string_view names;
};

constexpr std::array<FeatureWord, 8> kFeatureWords{{
    {1, &kvm_cpuid_entry2::ecx, "ECX",
     " 0=sse3 1=pclmulqdq 9=ssse3 12=fma 13=cx16 19=sse4_1 20=sse4_2 22=movbe 23=popcnt 25=aes"
     " 26=xsave 28=avx 29=f16c "},
    {1, &kvm_cpuid_entry2::edx, "EDX", " 7=mce 12=mtrr 14=mca 27=ss "},
    {7, &kvm_cpuid_entry2::ebx, "EBX",
     " 0=fsgsbase 3=bmi1 5=avx2 7=smep 8=bmi2 9=erms 10=invpcid 19=adx 20=smap 23=clflushopt"
     " 24=clwb 29=sha_ni "},
    {7, &kvm_cpuid_entry2::ecx, "ECX", " 8=gfni 9=vaes 10=vpclmulqdq "},
    {7, &kvm_cpuid_entry2::edx, "EDX", " 4=fsrm "},
    {0xd, &kvm_cpuid_entry2::eax, "EAX", " 2=avx-state "},
    {0x8000'0001, &kvm_cpuid_entry2::ecx, "ECX", " 0=lahf_lm 5=abm 6=sse4a 8=3dnowprefetch "},
    {0x8000'0001, &kvm_cpuid_entry2::edx, "EDX", " 20=nx 22=mmxext 25=fxsr_opt 26=pdpe1gb "},
}};

std::string feature_name(const FeatureWord& word, unsigned bit) {
  const std::string key = fmt::format(" {}=", bit);
  const std::size_t at = word.names.find(key);
  if (at == std::string_view::npos) {
    return fmt::format("bit {} of {} in CPUID leaf {:#x}", bit, word.register_name, word.leaf);
  }
  const std::string_view rest = word.names.substr(at + key.size());
  return std::string{rest.substr(0, rest.find(' '))};
}

}  // namespace

std::vector<std::string> missing_features(const Cpuid& wanted, const Cpuid& offered) {
  std::vector<std::string> names;
  for (const FeatureWord& word : kFeatureWords) {
    const std::uint32_t missing =
        wanted.query(word.leaf).*word.field & ~(offered.query(word.leaf).*word.field);
    for (unsigned bit = 0; bit < 32; ++bit) {
      if ((missing >> bit & 1) != 0) names.push_back(feature_name(word, bit));
    }
  }
  return names;
}

}  // namespace twinvm::kvm
