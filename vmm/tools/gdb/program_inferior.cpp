#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backends/cpu/xsave_layout.h"
#include "base/error.h"
#include "engine/replica/virtual_memory.h"
#include "platforms/process/platform.h"
#include "tools/gdb/inferior.h"
#include "world/descriptors.h"

namespace twinvm::gdb {
namespace {

using process::Processors;

/// Nothing, unless the path still leads to the file that was mapped.
Bytes read_on_host(const process::MappedFile& mapped, std::uint64_t offset, std::size_t size) {
  struct stat status {};
  if (::stat(mapped.path.c_str(), &status) < 0 || !S_ISREG(status.st_mode) ||
      process::FileId{status.st_dev, status.st_ino} != mapped.id) {
    return {};
  }
  Bytes bytes(size);
  world::apart([&] {
    const Fd file{::open(mapped.path.c_str(), O_RDONLY | O_CLOEXEC)};
    const ssize_t count = ::pread(file.get(), bytes.data(), size, static_cast<off_t>(offset));
    bytes.resize(std::max<ssize_t>(count, 0));
  });
  return bytes;
}

class ProgramInferior final : public Inferior {
 public:
  ProgramInferior(Replica& replica, process::ProcessTree& tree, FileReader read_file)
      : replica_(replica),
        tree_(tree),
        read_file_(std::move(read_file)),
        chosen_(tree.processes.empty() ? 0 : tree.current(replica.turn()).id()) {
    tree_.on_end = [this](const process::Process& ended) {
      if (ended.id() == chosen_ || (chosen_ == 0 && ended.is_first())) status_ = ended.life.status;
    };
  }
  ProgramInferior(const ProgramInferior&) = delete;
  ProgramInferior& operator=(const ProgramInferior&) = delete;
  ~ProgramInferior() override { tree_.on_end = nullptr; }

  bool choose_process(std::string_view name) override {
    const std::optional<Occupant> occupant = replica_.occupant();
    if (!occupant || !occupant->answers_to(name)) return false;
    chosen_ = static_cast<int>(occupant->id);
    status_.reset();
    return true;
  }

  bool is_running() const override {
    const std::optional<Occupant> occupant = replica_.occupant();
    return occupant && occupant->id == (chosen_ != 0 ? chosen_ : tree_.first_id);
  }

  std::optional<Outcome> own_end() const override {
    if (!status_) return std::nullopt;
    return Outcome{WIFSIGNALED(*status_) ? status::kSignalBase + WTERMSIG(*status_)
                                         : WEXITSTATUS(*status_)};
  }

  std::optional<Occupant> process() const override {
    return Occupant{shown().id(), shown().image.name};
  }
  std::optional<PhysicalAddress> root() const override { return shown().memory().tables().root(); }

  bool booted() const override { return false; }
  const cpu::Cpuid& processor() const override { return tree_.cpus.system().cpuid(); }

  std::vector<Thread> threads() const override {
    std::vector<Thread> all;
    for (const auto& [id, thread] : shown().threads.all()) {
      if (!thread.ended) all.push_back({static_cast<ThreadId>(id), thread.name});
    }
    return all;
  }

  ThreadId running() const override { return tree_.scheduler.on(replica_.turn().value())->id; }

  Registers registers(ThreadId thread) const override {
    const process::Context context = tree_.scheduler.context(find(thread));
    return {context.regs,
            {.cs = {.selector = Processors::kUserCode},
             .fs = {.base = context.fs_base},
             .gs = {.base = context.gs_base},
             .ss = {.selector = Processors::kUserData}},
            context.vector};
  }

  void set_registers(ThreadId id, const Registers& registers) override {
    process::Thread& thread = find(id);
    process::Context context{registers.general, cpu::canonical(registers.vector),
                             registers.special.fs.base, registers.special.gs.base};
    context.regs.rflags = process::user_flags(context.regs.rflags);
    if (thread.loaded) return tree_.cpus.load(thread.cpu.value(), context);
    thread.context = context;
  }

  Bytes read(ThreadId /*thread*/, VirtualAddress address, std::size_t size) override {
    Bytes bytes;
    while (bytes.size() < size) {
      const VirtualAddress at = address + bytes.size();
      const Bytes piece =
          read_in_page(at, std::min(size - bytes.size(), kPageSize - at.page_offset()));
      if (piece.empty()) break;
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    }
    return bytes;
  }

  bool write(ThreadId /*thread*/, VirtualAddress address, ByteView bytes) override {
    process::AddressSpace& memory = shown().memory();
    if (memory.accessible(address, bytes.size(), PROT_READ) < bytes.size()) return false;
    try {
      for (const std::uint8_t byte : bytes) {
        const process::Region* region = region_of(address);
        if (region == nullptr || !region->may_write) return false;
        const auto place = memory.fetch(address, true);
        if (!place) return false;
        replica_.memory().edit(*place, 1)[0] = byte;
        address += 1;
      }
    } catch (const process::OutOfMemory&) {
      return false;
    } catch (const process::MappingFailure&) {
      return false;
    }
    return true;
  }

  Bytes auxiliary_vector() const override { return shown().image.auxiliary_vector; }
  std::string executable() const override { return shown().image.path; }

  int fatal_signal() const override {
    if (status_) return WIFSIGNALED(*status_) ? WTERMSIG(*status_) : 0;
    // A program can also exit with such a status.
    const auto& outcome = tree_.outcome;
    if (!outcome || outcome->message.find(" was killed by ") == std::string::npos) return 0;
    return outcome->exit_status - status::kSignalBase;
  }

  bool may_trap(ThreadId /*thread*/, VirtualAddress /*address*/) const override { return true; }

  std::optional<PhysicalAddress> trap_place(VirtualAddress address) const override {
    // Other processes run the same pages of code.
    return is_running() ? shown().memory().place_of(address) : std::nullopt;
  }

  /// A program may not halt, so its trap is a general protection fault.
  bool undo_trap(const cpu::Exit& exit,
                 const std::function<bool(VirtualAddress)>& trapped) override {
    struct Fault {
      std::uint64_t code;
      VirtualAddress instruction;
    };
    const auto* access = std::get_if<cpu::PortAccess>(&exit);
    if (access == nullptr || access->port != Processors::kExceptionPort) return false;
    const cpu::Vcpu& vcpu = replica_.vcpu();
    const Bytes top = VirtualMemory{replica_.memory(), vcpu.special()}.read(
        VirtualAddress{vcpu.regs().rsp}, sizeof(Fault));
    if (top.size() < sizeof(Fault)) return false;
    const auto fault = load<Fault>(top);
    if (!trapped(fault.instruction)) return false;
    // A function that gdb calls returns to a trap on the stack, which is a page fault.
    if (fault.code != 0 && region_of(fault.instruction)->allows(PROT_EXEC)) return false;
    return tree_.cpus.return_from_exception(replica_.turn().value()).has_value();
  }

  bool exiting() override { return !tree_.cpus.between_instructions(replica_.turn().value()); }

 private:
  process::Process& shown() const {
    // A replay can be taken back to before its birth.
    process::Process* chosen = tree_.find(chosen_);
    return chosen != nullptr ? *chosen : tree_.first();
  }

  process::Thread& find(ThreadId thread) const {
    return shown().threads.all().at(static_cast<int>(thread));
  }

  const process::Region* region_of(VirtualAddress address) const {
    const process::Region* region = shown().memory().regions().find(address);
    return region != nullptr && !region->window ? region : nullptr;
  }

  /// Binding what the program has not touched yet would change its state.
  Bytes read_in_page(VirtualAddress address, std::size_t size) const {
    const process::Region* region = region_of(address);
    if (region == nullptr) return {};
    if (const auto place = shown().memory().place_of(address))
      return copy_of(replica_.memory().view(*place, size));
    if (region->anonymous()) return Bytes(size);
    const std::uint64_t offset = region->offset_of(address);
    const Bytes bytes = read_file_(region->file, offset, size);
    return bytes.empty() ? read_on_host(shown().memory().file(region->file), offset, size) : bytes;
  }

  Replica& replica_;
  process::ProcessTree& tree_;
  FileReader read_file_;
  int chosen_;  ///< 0 stands for the first.
  std::optional<int> status_;
};

}  // namespace

std::unique_ptr<Inferior> inspect_program(Replica& replica, FileReader read_file) {
  auto* platform = dynamic_cast<process::ProcessPlatform*>(&replica.platform());
  if (platform == nullptr) return nullptr;
  return std::make_unique<ProgramInferior>(replica, platform->tree(), std::move(read_file));
}

}  // namespace twinvm::gdb
