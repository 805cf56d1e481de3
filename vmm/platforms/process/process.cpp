#include "platforms/process/process.h"

#include "base/error.h"
#include "platforms/process/tree.h"

namespace twinvm::process {

Process::Process(ProcessTree& its_tree)
    : tree(its_tree),
      version(tree.version),
      world(tree.world),
      cpus(tree.cpus),
      scheduler(tree.scheduler),
      files(tree.open_files) {}

bool Process::is_first() const { return id() == tree.first_id; }

AddressSpace& Process::memory() const { return tree.memory.at(space); }

bool Process::ended() const { return life.status || tree.outcome; }

std::string Process::name_of(const Region& region) const {
  if (!region.anonymous()) return memory().file(region.file).path;
  if (!(region.range & image.heap).empty()) return "[heap]";
  return (region.range & image.stack).empty() ? "" : "[stack]";
}

void Process::stop_at(std::string_view what) const {
  if (version == 1) return;
  tree.end({status::kFailure,
            fmt::format("{} was stopped: it asked for {}, which `twinvm exec` does not offer; "
                        "`twinvm boot` runs a whole Linux system",
                        image.name, what)});
}

void Process::note_unsupported(std::string_view what) const {
  if (version != 1) return stop_at(what);
  // The last few are the likeliest causes.
  constexpr std::size_t kRemembered = 3;
  std::erase(tree.unsupported, what);
  if (tree.unsupported.size() == kRemembered) tree.unsupported.erase(tree.unsupported.begin());
  tree.unsupported.emplace_back(what);
}

}  // namespace twinvm::process
