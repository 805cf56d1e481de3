#include "platforms/process/memory/spaces.h"

#include "platforms/process/files/open_files.h"
#include "platforms/process/memory/mapped_bytes.h"

namespace twinvm::process {
namespace {

/// Giving one up makes every page of every other fault again, so they go in batches.
constexpr std::size_t kMostSpare = 64;

}  // namespace

Spaces::Spaces(GuestMemory& guest_ram, std::uint64_t limit, World& outside, OpenFiles& open_files)
    : ram(guest_ram), world(outside), frames(guest_ram, limit), open_files_(open_files) {
  clear();
}

void Spaces::clear() {
  spaces_.clear();
  spaces_.try_emplace(0, *this, 0);
  users_ = {{0, 1}};
  mappers_.clear();
}

void Spaces::adopt_version_1() {
  for (const Region& region : first().regions().all()) {
    if (!region.anonymous()) mappers_[region.file] = 1;
  }
}

AddressSpace& Spaces::take() {
  if (spare_.empty()) {
    make_room();
    AddressSpace& fresh = spaces_.try_emplace(last_id_ + 1, *this, last_id_ + 1).first->second;
    fresh.tables().share(chunk_around(layout::kSystem), first().tables());
    users_[++last_id_] = 1;
    return fresh;
  }
  const SpaceId id = spare_.back();
  spare_.pop_back();
  users_.at(id) = 1;
  return at(id);
}

void Spaces::leave(AddressSpace& space) {
  if (--users_.at(space.id()) != 0) return;
  space.empty();
  spare_.push_back(space.id());
  if (spare_.size() > kMostSpare) dissolve_spare(kMostSpare / 4);
}

void Spaces::dissolve_spare(std::size_t kept) {
  if (spare_.size() <= kept) return;
  // The oldest are the likeliest to be in a sandbox of the direct back end.
  std::ranges::sort(spare_);
  while (spare_.size() > kept && spare_.back() != first().id()) {
    PageTables& tables = at(spare_.back()).tables();
    std::ignore = tables.recycle([](Range /*chunk*/) { return true; });
    tables.dissolve();
    spaces_.erase(spare_.back());
    users_.erase(spare_.back());
    spare_.pop_back();
  }
  ram.drop_all_translations();
}

void Spaces::make_room() {
  if (!frames.running_out()) return;
  dissolve_spare(0);
  bool recycled = false;
  for (auto& [id, space] : spaces_) recycled = space.recycle_chunks() || recycled;
  if (recycled) ram.drop_all_translations();
  if (frames.running_out()) sweep_code(0);
  if (frames.running_out()) cache.evict();
}

void Spaces::sweep_code(std::size_t spared) {
  std::set<CodeId> used;
  for (const auto& [id, space] : spaces_) {
    for (const Region& region : space.regions().all()) used.insert(region.code);
  }
  code.sweep(used, spared);
}

CodeId Spaces::open_code(Handle handle, const Scope& scope) {
  if (code.crowded()) sweep_code(CodeCache::kSpared);
  return code.open(world, handle, scope);
}

void Spaces::hold(Handle handle) {
  if (++mappers_[handle] == 1) open_files_.hold(handle);
}

void Spaces::release(Handle handle, FileId file) {
  if (--mappers_.at(handle) != 0) return;
  mappers_.erase(handle);
  cache.detach(handle, file);
  open_files_.release(world, handle);
}

unsigned Spaces::mappers(Handle handle) const {
  const auto found = mappers_.find(handle);
  return found == mappers_.end() ? 0 : found->second;
}

bool Spaces::may_store_into(FileId file) const {
  return std::ranges::any_of(spaces_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.views_of(file),
                               [](const Region& view) { return view.shared && view.may_write; });
  });
}

void Spaces::withdraw(FileId file, const PageCache::Blocks& blocks) {
  for (auto& [id, space] : spaces_) space.withdraw(file, blocks);
}

void Spaces::cut(FileId file, std::uint64_t size) {
  for (auto& [id, space] : spaces_) space.cut(file, size);
}

std::optional<bool> Spaces::lose_cached(PhysicalAddress page) {
  const auto origin = code.origin_of(page);
  if (!origin) return cache.lose(page);
  ram.discard(page, kPageSize);
  for (const auto& [id, space] : spaces_) {
    for (const Region& region : space.regions().all()) {
      if (region.code != origin->id) continue;
      const Reader read = reader_of(world, region.file, space.file(region.file).path);
      copy_bytes(read(origin->offset, kPageSize), ram.edit(page, kPageSize));
      return true;
    }
  }
  sweep_code(0);
  return true;
}

auto Spaces::owner_of(PhysicalAddress page) const
    -> std::optional<std::pair<SpaceId, VirtualAddress>> {
  for (const auto& [id, space] : spaces_) {
    if (const auto address = space.tables().address_in(page)) return {{id, *address}};
  }
  return std::nullopt;
}

}  // namespace twinvm::process
