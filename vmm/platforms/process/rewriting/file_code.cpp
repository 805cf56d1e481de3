#include "platforms/process/rewriting/file_code.h"

#include <algorithm>
#include <map>
#include <set>

#include "backends/x86/decoder.h"
#include "platforms/process/elf/functions.h"

namespace twinvm::process {
namespace {

constexpr std::uint64_t kLargestFunction = 512 * kKiB;
constexpr std::uint64_t kLargestSymbolTable = 4 * kMiB;

/// The file offsets of opcode bytes by their addresses.
using Candidates = std::map<std::uint64_t, std::uint64_t>;

/// Most opcode bytes are the end of one instruction and the start of the next. Decoding falls into
/// step within a few instructions wherever it starts, so this finds most of those without decoding
/// their whole function. It only ever saves work: it is no evidence for a rewrite.
bool lies_inside_other_code(x86::Decoder& decoder, ByteView code, std::size_t opcode,
                            const Scope& scope) {
  constexpr std::array<std::size_t, 2> kRunUps{48, 29};
  return std::ranges::all_of(kRunUps, [&](std::size_t run_up) {
    if (opcode < run_up) return false;
    std::size_t at = opcode - run_up;
    for (bool after_end = false; at <= opcode;) {
      if (trap_for(code.subspan(at), scope)) return false;
      const auto instruction = decoder.decode(code.subspan(at), {});
      at += instruction ? instruction->size : 1;
      // What follows the end of a function may be data, with the next function close behind.
      after_end = !instruction || (after_end && instruction->flow == x86::Flow::next);
      if (at > opcode && after_end) return false;
    }
    return true;
  });
}

std::set<std::uint64_t> find_opcodes(const Reader& file, std::uint64_t offset, ByteView contents,
                                     const Scope& scope) {
  std::set<std::uint64_t> found;
  x86::Decoder decoder{scope.first_format};
  for (const std::size_t at : find_suspect_opcodes(contents, scope)) {
    if (!lies_inside_other_code(decoder, contents, at, scope)) found.insert(offset + at);
  }
  for (const std::uint64_t edge : {offset, offset + contents.size()}) {
    const std::uint64_t from = edge - std::min(edge, x86::kLongestInstruction);
    for (const std::size_t at :
         find_suspect_opcodes(file(from, 2 * x86::kLongestInstruction), scope)) {
      found.insert(from + at);
    }
  }
  return found;
}

Assumptions of_compiled_code(const ElfFile& elf) {
  return {.calls_return = true, .read_constants = [&elf](VirtualAddress address, std::size_t size) {
            return elf.read_address(address.value, size);
          }};
}

/// Decides candidates, each from the nearest function start below it, and returns the others.
Candidates decide(const ElfFile& elf, const std::vector<std::uint64_t>& starts,
                  const Candidates& candidates, const Scope& scope,
                  std::vector<Rewrite>& rewrites) {
  const Assumptions compiled = of_compiled_code(elf);
  Candidates undecided;
  for (auto next = candidates.begin(); next != candidates.end();) {
    const auto [address, offset] = *next;
    const auto above = std::ranges::upper_bound(starts, address);
    const std::uint64_t start = above == starts.begin() ? 0 : *(above - 1);
    const std::uint64_t size =
        std::min(above == starts.end() ? UINT64_MAX : *above - start, kLargestFunction);
    const Bytes code =
        start != 0 && address - start < size ? elf.read_address(start, size) : Bytes{};
    if (address - start >= code.size()) {
      undecided.insert(*next++);
      continue;
    }
    Proof proof = prove({VirtualAddress{start}, code}, VirtualAddress{start}, compiled, scope);
    for (Rewrite& rewrite : proof.rewrites) {
      rewrite.position += offset - address;
      rewrites.push_back(std::move(rewrite));
    }
    for (const VirtualAddress left : proof.undecided) {
      if (const auto found = candidates.find(left.value); found != candidates.end()) {
        undecided.insert(*found);
      }
    }
    next = candidates.lower_bound(start + code.size());
  }
  return undecided;
}

/// Where nothing says where functions start, calls lead to them, also to those below the entry.
void follow_from_entry(const ElfFile& elf, const Scope& scope, std::vector<Rewrite>& rewrites) {
  const VirtualAddress entry{elf.header().e_entry};
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD || entry.value - segment.p_vaddr >= segment.p_filesz) continue;
    const Bytes code = elf.read(segment.p_offset, std::min(segment.p_filesz, kLargestFunction));
    Proof proof =
        prove({VirtualAddress{segment.p_vaddr}, code}, entry, of_compiled_code(elf), scope);
    for (Rewrite& rewrite : proof.rewrites) {
      rewrite.position += segment.p_offset - segment.p_vaddr;
      rewrites.push_back(std::move(rewrite));
    }
  }
}

}  // namespace

std::vector<Rewrite> find_file_rewrites(const Reader& file, std::uint64_t offset, ByteView contents,
                                        const Scope& scope) {
  const std::set<std::uint64_t> opcodes = find_opcodes(file, offset, contents, scope);
  const auto elf = opcodes.empty() ? std::nullopt : ElfFile::open(file);
  if (!elf) return {};
  Candidates candidates;
  for (const std::uint64_t opcode : opcodes) {
    if (const auto address = elf->address_of(opcode, PF_X)) candidates[*address] = opcode;
  }

  std::vector<Rewrite> rewrites;
  std::vector<std::uint64_t> starts = unwindable_functions(*elf);
  const bool only_entry = starts == std::vector{elf->header().e_entry};
  std::ranges::stable_sort(starts);
  candidates = decide(*elf, starts, candidates, scope, rewrites);
  if (candidates.empty()) return rewrites;

  // Assembly often has a symbol but no unwind entry.
  std::ranges::copy(elf->function_symbols(kLargestSymbolTable), std::back_inserter(starts));
  std::ranges::stable_sort(starts);
  candidates = decide(*elf, starts, candidates, scope, rewrites);
  if (only_entry && !candidates.empty()) follow_from_entry(*elf, scope, rewrites);
  return rewrites;
}

}  // namespace twinvm::process
