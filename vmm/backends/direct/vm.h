#pragma once

#include <list>
#include <mutex>

#include "backends/direct/mappings.h"
#include "backends/direct/sandbox.h"
#include "backends/direct/system.h"
#include "backends/direct/vcpu.h"

namespace twinvm::direct {

/// One of the guest's address spaces, as a process of the host's shows it.
struct Space {
  Space(const Ram& ram, const WriteLog& log) : mappings(ram, log) {}

  Mappings mappings;
  std::optional<Sandbox> sandbox;
  std::atomic<unsigned> running = 0;
};

/// Keeps sandboxes for the address spaces that ran last, with their mappings in step with the
/// guest's page tables and with the log. A change waits for a sandbox's next run, unless a
/// processor is running there.
class Vm final : public cpu::Vm {
 public:
  Vm(const System& system, std::uint64_t limit, unsigned cpus);

  cpu::Vcpu& vcpu(unsigned index) override { return cpus_.at(index); }
  ByteSpan memory() const override { return ram_.bytes(); }
  void add_ram(cpu::Pages pages) override { ram_.extend(pages.end); }

  void set_logging(bool on) override;
  PageSet read_log() override;
  void clear_log(PageSet pages) override;
  void log_exactly(std::optional<PageNumber> page) override;

  void drop_translations(cpu::Pages pages) override;
  void drop_all_translations() override;
  void drop_translations_under(PhysicalAddress root) override;

  void discard(cpu::Pages pages) override;
  void wipe(PageNumber page) override { ram_.wipe(page); }
  bool retire(PageNumber page) override { return ram_.retire(page); }
  PageSet used(cpu::Pages pages) const override;
  void prefer_huge_pages(cpu::Pages pages) override { ram_.prefer_huge_pages(pages); }

  // ---- For its processors

  const System& system() const { return system_; }
  const Ram& ram() const { return ram_; }

  /// Lets a processor run while it lives. Starts a sandbox if need be. May throw Lost.
  class Entry {
   public:
    Entry(Vm& vm, unsigned cpu, std::uint64_t cr3);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { --space_->running; }

    Space& space() const { return *space_; }

   private:
    Space* space_;
  };

  /// The guest's tables allow an access to `page` at `address`, and the sandbox is to allow it too.
  void admit(Space& space, VirtualAddress address, PageNumber page, bool write);
  /// Logs a page that was written in the guest's name.
  void note_write(PageNumber page);

  /// Makes way for new sandboxes in place of those that are lost. Nothing may be running.
  void revive();

 private:
  using Lock = std::scoped_lock<std::mutex>;

  void close(const PageSet& pages);
  void enforce();
  void refresh(cpu::Pages pages);
  Space& space_for(std::uint64_t cr3);

  const System& system_;
  Ram ram_;
  std::mutex mutex_;
  bool logging_ = false;
  WriteLog log_{ram_};
  std::list<Space> spaces_;  ///< The one that was entered last comes first.
  std::deque<Vcpu> cpus_;
};

}  // namespace twinvm::direct
