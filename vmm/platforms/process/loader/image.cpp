// Builds a new address space: segments, heap and the initial stack.

#include <asm/hwcap2.h>

#include "platforms/process/families.h"
#include "platforms/process/loader/loader.h"

namespace twinvm::process {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

VirtualAddress page_end(VirtualAddress address) {
  return VirtualAddress{round_up(address.value, kPageSize)};
}

int protection_of(const Elf64_Phdr& segment) {
  return ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
         ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

void map_segment(AddressSpace& memory, Handle file, CodeId code, const Elf64_Phdr& segment,
                 std::uint64_t bias) {
  const VirtualAddress start{bias + segment.p_vaddr};
  const VirtualAddress file_end = start + segment.p_filesz;
  Range zeros{start.page_start(), page_end(start + segment.p_memsz)};
  if (segment.p_filesz != 0) {
    zeros.start = page_end(file_end);
    memory.map({.range = {start.page_start(), zeros.start},
                .protection = protection_of(segment),
                .file = file,
                .offset = segment.p_offset - start.page_offset(),
                .code = code});
    // Linux too leaves the rest of the page alone if the segment is read-only.
    if (segment.p_memsz > segment.p_filesz) {
      std::ignore = memory.write(file_end, Bytes(zeros.start - file_end));
    }
  }
  if (!zeros.empty()) memory.map({.range = zeros, .protection = protection_of(segment)});
}

struct Mapped {
  std::uint64_t bias = 0;
  VirtualAddress entry;
  VirtualAddress end;
};

/// A position-independent file goes to `base`, or as little above it as its alignment allows.
Mapped map_binary(Process& process, const Binary& binary, VirtualAddress base) {
  AddressSpace& memory = process.memory();
  const CodeId code = process.version == 1 ? CodeId::none
                                           : process.tree.memory.open_code(
                                                 binary.handle, memory.code_watch().scope());
  std::uint64_t alignment = kPageSize;
  for (const Elf64_Phdr& segment : binary.elf.segments()) {
    if (segment.p_type == PT_LOAD && std::has_single_bit(segment.p_align)) {
      alignment = std::clamp<std::uint64_t>(segment.p_align, alignment, kGiB);
    }
  }
  Mapped mapped{binary.elf.header().e_type == ET_DYN ? round_up(base.value, alignment) : 0};
  for (const Elf64_Phdr& segment : binary.elf.segments()) {
    if (segment.p_type != PT_LOAD || segment.p_memsz == 0) continue;
    map_segment(memory, binary.handle, code, segment, mapped.bias);
    mapped.end =
        std::max(mapped.end, VirtualAddress{mapped.bias + segment.p_vaddr + segment.p_memsz});
  }
  mapped.entry = VirtualAddress{mapped.bias + binary.elf.header().e_entry};
  if (memory.regions().find(mapped.entry) != nullptr) memory.bind(mapped.entry);
  return mapped;
}

/// Fills the stack from its top downwards.
class StackWriter {
 public:
  explicit StackWriter(Call& call) : call_(call) {}

  VirtualAddress top() const { return top_; }

  VirtualAddress push(ByteView bytes, std::size_t alignment = 1) {
    top_ = VirtualAddress{round_down(top_.value - bytes.size(), alignment)};
    call_.write(top_, bytes);
    return top_;
  }

  VirtualAddress push_text(const std::string& text) {
    return push(bytes_of_text({text.c_str(), text.size() + 1}));
  }

  /// Returns their addresses, followed by a null pointer.
  std::vector<std::uint64_t> push_words(const Words& words, Range& extent) {
    std::vector<std::uint64_t> pointers(words.size() + 1);
    extent.end = top_;
    for (std::size_t i = words.size(); i-- > 0;) pointers[i] = push_text(words[i]).value;
    extent.start = top_;
    return pointers;
  }

 private:
  Call& call_;
  VirtualAddress top_ = layout::kStackTop - sizeof(std::uint64_t);
};

using Auxiliary = std::vector<Elf64_auxv_t>;

Auxiliary describe_system(const Process& process) {
  constexpr std::size_t kLinuxFrameAndPadding = 944, kOldSmallestSignalStack = 2048;
  const std::size_t smallest_signal_stack = std::max(
      process.cpus.system().xsave_layout().size() + kLinuxFrameAndPadding, kOldSmallestSignalStack);
  const ProcessFacts& facts = process.facts;
  return {{AT_HWCAP, {process.cpus.cpuid(cpu::leaf::kFeatures).edx}},
          {AT_HWCAP2, {process.cpus.has_base_instructions() ? HWCAP2_FSGSBASE : 0}},
          {AT_MINSIGSTKSZ, {smallest_signal_stack}},
          {AT_PAGESZ, {kPageSize}},
          {AT_CLKTCK, {kTicksPerSecond}},
          {AT_FLAGS, {0}},
          {AT_UID, {facts.user}},
          {AT_EUID, {facts.effective_user}},
          {AT_GID, {facts.user_group}},
          {AT_EGID, {facts.effective_group}},
          {AT_SECURE,
           {process.saved_ids &&
            (facts.user != facts.effective_user || facts.user_group != facts.effective_group)}}};
}

/// Returns the stack pointer.
VirtualAddress build_stack(Call& call, const Executable& executable, const Words& environment,
                           Auxiliary auxiliary) {
  constexpr std::int64_t kRandomBytes = 16;
  Image& image = call.process().image;
  StackWriter stack{call};
  auxiliary.push_back({AT_EXECFN, {stack.push_text(executable.path).value}});
  const auto variables = stack.push_words(environment, image.environment);
  const auto arguments = stack.push_words(executable.arguments, image.arguments);
  auxiliary.push_back({AT_PLATFORM, {stack.push_text("x86_64").value}});
  const Reply random = call.world().call({.op = Op::random, .args = {kRandomBytes}});
  auxiliary.push_back({AT_RANDOM, {stack.push(random.data).value}});
  auxiliary.push_back({AT_NULL, {0}});
  image.auxiliary_vector = copy_all(auxiliary);

  Bytes table = copy_of(bytes_of(executable.arguments.size()));
  for (const Bytes& part : {copy_all(arguments), copy_all(variables), image.auxiliary_vector}) {
    table.insert(table.end(), part.begin(), part.end());
  }
  return stack.push(table, 16);
}

}  // namespace

void grow_stack(Process& process) {
  // Enough for the arguments, whatever the limit.
  constexpr std::uint64_t kSmallest = 256 * kKiB;
  Range& stack = process.image.stack;
  const std::uint64_t size = std::clamp<std::uint64_t>(process.facts.limits[RLIMIT_STACK].rlim_cur,
                                                       kSmallest, layout::kLargestStack);
  const Range added{(layout::kStackTop - size).page_start(), stack.start};
  if (added.empty() || !process.memory().regions().is_free(added)) return;
  const Region* present = process.memory().regions().find(stack.start);
  process.memory().map({added, present != nullptr ? present->protection : kReadWrite});
  stack.start = added.start;
}

void load_image(Call& call, const Executable& executable, const Words& environment) {
  Process& process = call.process();
  const ElfFile& elf = executable.program.elf;
  Spaces& spaces = process.tree.memory;
  if (process.version == 1) {
    process.memory().unmap(kUserSpace);
  } else {
    spaces.leave(process.memory());
    process.space = spaces.take().id();
  }
  AddressSpace& memory = process.memory();
  if (process.version != 1) {
    // The dynamic linker has no interpreter either, but it has no thread-local data.
    memory.code_watch().begin(
        {.intercepts = process.cpus.system().cpuid().intercepts,
         .linked_statically = !executable.interpreter && elf.segment(PT_TLS) != nullptr,
         .x87_stores = process.tree.traps_x87_stores});
  }
  const Mapped program = map_binary(process, executable.program, layout::kRelocatableProgram);
  const Mapped interpreter = executable.interpreter
                                 ? map_binary(process, *executable.interpreter, layout::kMappings)
                                 : Mapped{.entry = program.entry};

  process.image = {
      .name = executable.path.substr(executable.path.rfind('/') + 1),
      .path = std::string{text_of(
          call.world().call({.op = Op::path_of, .handle = executable.program.handle}).data)},
      .heap = Range::of(page_end(program.end), 0),
      .stack = Range::of(layout::kStackTop, 0)};
  process.habits = {};
  grow_stack(process);
  const Elf64_Phdr* stack = elf.segment(PT_GNU_STACK);
  if (stack != nullptr && (stack->p_flags & PF_X) != 0) {
    memory.protect(process.image.stack, kReadWrite | PROT_EXEC);
  }

  Auxiliary auxiliary = describe_system(process);
  auxiliary.insert(auxiliary.end(),
                   {{AT_PHDR, {program.bias + elf.address_of(elf.header().e_phoff).value_or(0)}},
                    {AT_PHENT, {sizeof(Elf64_Phdr)}},
                    {AT_PHNUM, {elf.segments().size()}},
                    {AT_BASE, {interpreter.bias}},
                    {AT_ENTRY, {program.entry.value}}});
  const VirtualAddress top = build_stack(call, executable, environment, std::move(auxiliary));

  Thread& thread = call.thread();
  process.scheduler.unload(thread);
  thread.name = process.image.name.substr(0, kLongestThreadName);
  thread.context = {{.rsp = top.value, .rip = interpreter.entry.value, .rflags = user_flags(0)}};
  executable.release(call);
}

}  // namespace twinvm::process
