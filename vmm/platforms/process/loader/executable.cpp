#include "platforms/process/loader/executable.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <climits>

#include "base/error.h"
#include "platforms/process/files/files.h"
#include "platforms/process/layout.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr std::size_t kLongestFirstLine = 256;
constexpr int kDeepestScript = 4;

[[noreturn]] void reject(std::string reason) { throw LoadFailure{ENOEXEC, std::move(reason)}; }

void check_segments(const ElfFile& elf, std::uint64_t file_size) {
  if (elf.segments().size() != elf.header().e_phnum) reject("the file is truncated");
  if (elf.header().e_phentsize != sizeof(Elf64_Phdr) || elf.segment(PT_LOAD) == nullptr) {
    reject("the file is damaged: it has no segments to load");
  }
  const bool fixed = elf.header().e_type == ET_EXEC;
  const std::uint64_t end =
      fixed ? layout::kMappings.value : layout::kGrowingBlocks - layout::kRelocatableProgram;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_filesz != 0 && !fits(segment.p_offset, segment.p_filesz, file_size)) {
      reject("the file is truncated");
    }
    if (segment.p_filesz > segment.p_memsz || !fits(segment.p_vaddr, segment.p_memsz, end) ||
        (fixed && segment.p_vaddr < layout::kLowest.value) ||
        (segment.p_filesz != 0 && (segment.p_vaddr - segment.p_offset) % kPageSize != 0)) {
      reject("the file is damaged: a segment has an impossible address or size");
    }
  }
}

std::string name_of_machine(unsigned machine) {
  switch (machine) {
    case EM_AARCH64: return "AArch64";
    case EM_ARM: return "ARM";
    case EM_RISCV: return "RISC-V";
    case EM_PPC64: return "PowerPC";
    case EM_S390: return "s390";
    case EM_MIPS: return "MIPS";
    default: return fmt::format("ELF machine {}", machine);
  }
}

void check_header(ByteView start) {
  const std::string_view text = text_of(start);
  if (text.empty()) reject("the file is empty");
  if (!text.starts_with(std::string_view{ELFMAG}.substr(0, text.size()))) {
    throw LoadFailure{ENOEXEC, "it is neither an ELF program nor a script",
                      text.substr(0, text.find('\n')).find('\0') == std::string_view::npos};
  }
  if (start.size() < sizeof(Elf32_Ehdr)) reject("the file is truncated");
  auto machine = load<Elf64_Half>(start, offsetof(Elf64_Ehdr, e_machine));
  if (start[EI_DATA] == ELFDATA2MSB) machine = __builtin_bswap16(machine);
  if (machine != EM_X86_64 && machine != EM_386) {
    reject(fmt::format("it is built for another architecture ({}), and only x86-64 programs run",
                       name_of_machine(machine)));
  }
  if (start[EI_CLASS] != ELFCLASS64 || machine == EM_386) {
    reject("it is a 32-bit program, and only 64-bit x86-64 programs run");
  }
  const auto type = load<Elf64_Half>(start, offsetof(Elf64_Ehdr, e_type));
  if (type != ET_EXEC && type != ET_DYN) reject("it is an ELF file, but not a program");
}

/// The interpreter that a `#!` line names, and its one argument if it has any.
Words parse_first_line(std::string_view start) {
  constexpr std::string_view kBlank = " \t";
  std::string_view line = start.substr(0, start.find_first_of(std::string_view{"\n\0", 2}));
  line.remove_prefix(std::min(line.find_first_not_of(kBlank, 2), line.size()));
  line = line.substr(0, line.find_last_not_of(kBlank) + 1);
  if (line.empty()) throw LoadFailure{ENOEXEC, "its #! line names no interpreter", true};
  const std::size_t gap = line.find_first_of(kBlank);
  Words words{std::string{line.substr(0, gap)}};
  if (gap != std::string_view::npos)
    words.emplace_back(line.substr(line.find_first_not_of(kBlank, gap)));
  return words;
}

/// Holds every file that it opens, until `release_all` or until an Executable takes it over.
class Opener {
 public:
  explicit Opener(Call& call) : call_(call) {}

  Executable resolve(int directory, const std::string& path, int flags, Words arguments) {
    File file = open(directory, path, flags);
    // An interpreter can reach a script that was named by a descriptor only through /dev/fd.
    std::string script =
        directory == AT_FDCWD || path.starts_with('/')
            ? path
            : fmt::format("/dev/fd/{}{}{}", directory, path.empty() ? "" : "/", path);
    const std::string asked = script;
    for (int depth = 0; text_of(file.start).starts_with("#!"); ++depth) {
      if (depth > kDeepestScript) throw LoadFailure{ELOOP, "its #! lines are nested too deeply"};
      const Words interpreter = parse_first_line(text_of(file.start));
      arguments.front() = script;
      arguments.insert(arguments.begin(), interpreter.begin(), interpreter.end());
      script = interpreter.front();
      release_all();
      file = open_interpreter(script);
    }

    Executable executable{check(file), std::nullopt, std::move(arguments), asked};
    refuse_other_identity(file);
    const ElfFile& elf = executable.program.elf;
    if (const Elf64_Phdr* segment = elf.segment(PT_INTERP)) {
      const Bytes name =
          elf.read(segment->p_offset, std::min<std::size_t>(segment->p_filesz, PATH_MAX));
      const std::string_view text = text_of(name);
      executable.interpreter =
          check(open_interpreter(std::string{text.substr(0, text.find('\0'))}));
    }
    return executable;
  }

  void release_all() {
    for (const Handle handle : std::exchange(held_, {}))
      call_.tree().open_files.release(call_.world(), handle);
  }

  /// The interpreter that is being looked at, if it has come to one.
  const std::optional<std::string>& interpreter() const { return interpreter_; }

 private:
  struct File {
    Handle handle;
    std::uint64_t size;
    Reader read;
    Bytes start;
    struct stat status;
  };

  File open(int directory, const std::string& path, int flags) {
    const auto failure = [](std::int64_t error) {
      return LoadFailure{static_cast<int>(error), describe_errno(static_cast<int>(error))};
    };
    try {
      held_.push_back(open_for_exec(call_, directory, path, flags));
    } catch (const Refusal& refusal) {
      throw failure(refusal.error);
    }
    const Handle handle = held_.back();
    call_.tree().open_files.hold(handle);

    World& world = call_.world();
    const Reply reply = world.call({.op = Op::stat, .handle = handle});
    if (reply.result < 0) throw failure(-reply.result);
    const auto status = load<struct stat>(reply.data);
    if (S_ISDIR(status.st_mode)) throw LoadFailure{EACCES, "it is a directory"};
    if (!S_ISREG(status.st_mode)) throw LoadFailure{EACCES, "it is not a regular file"};
    if (world.call({.op = Op::access, .handle = handle, .args = {AT_EACCESS, X_OK}}).result < 0) {
      throw LoadFailure{EACCES, "it is not executable (Permission denied)"};
    }
    const Reader read = reader_of(world, handle, path);
    return {handle, static_cast<std::uint64_t>(status.st_size), read, read(0, kLongestFirstLine),
            status};
  }

  File open_interpreter(const std::string& path) {
    interpreter_ = path;
    return open(AT_FDCWD, path, 0);
  }

  void refuse_other_identity(const File& file) {
    const Process& process = call_.process();
    const mode_t mode = file.status.st_mode;
    const bool user = (mode & S_ISUID) != 0 && file.status.st_uid != process.facts.effective_user;
    const bool group = (mode & S_ISGID) != 0 && (mode & S_IXGRP) != 0 &&
                       file.status.st_gid != process.facts.effective_group;
    const auto forgone = process.options.find(PR_SET_NO_NEW_PRIVS);
    if ((!user && !group) || call_.in_version_1() ||
        (forgone != process.options.end() && forgone->second != 0)) {
      return;
    }
    throw LoadFailure{
        EPERM,
        fmt::format("it is a set-{}-id program, and TwinVM cannot give it those rights",
                    user ? "user" : "group"),
        false, true};
  }

  Binary check(const File& file) {
    check_header(file.start);
    auto elf = ElfFile::open(file.read);
    if (!elf) reject("the file is truncated");
    check_segments(*elf, file.size);
    return {file.handle, std::move(*elf)};
  }

  Call& call_;
  std::vector<Handle> held_;
  std::optional<std::string> interpreter_;
};

}  // namespace

void Executable::release(Call& call) const {
  call.tree().open_files.release(call.world(), program.handle);
  if (interpreter) call.tree().open_files.release(call.world(), interpreter->handle);
}

Executable open_executable(Call& call, int directory, const std::string& path, int flags,
                           Words arguments) {
  if (arguments.empty()) arguments.emplace_back();
  Opener opener{call};
  try {
    return opener.resolve(directory, path, flags, std::move(arguments));
  } catch (const LoadFailure& failure) {
    opener.release_all();
    const auto& interpreter = opener.interpreter();
    if (!interpreter) throw;
    const bool dos = interpreter->ends_with('\r');
    throw LoadFailure{failure.error,
                      dos ? "its #! line ends in a carriage return"
                          : fmt::format("its interpreter {}: {}", *interpreter, failure.reason)};
  }
}

}  // namespace twinvm::process
