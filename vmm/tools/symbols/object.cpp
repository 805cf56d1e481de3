#include "tools/symbols/object.h"

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>

#include <algorithm>
#include <filesystem>

#include "base/bytes.h"
#include "base/fd.h"

namespace twinvm::symbols {
namespace {

constexpr const char* kDebugFiles = "/usr/lib/debug/.build-id";

/// Zeros for threads take no room at their address.
bool takes_room(const GElf_Shdr& section) {
  const bool thread_zeros = (section.sh_flags & SHF_TLS) != 0 && section.sh_type == SHT_NOBITS;
  return (section.sh_flags & SHF_ALLOC) != 0 && !thread_zeros;
}

}  // namespace

/// It is read and not mapped, so a file that shrinks meanwhile costs names and not the process.
class Object::File {
 public:
  struct Section {
    Elf_Scn* handle = nullptr;
    GElf_Shdr header{};
    std::string name;
  };

  explicit File(const std::string& path) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path, ignored)) return;
    fd_ = Fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    elf_version(EV_CURRENT);
    elf_.reset(elf_begin(fd_.get(), ELF_C_READ, nullptr));
    std::size_t names = 0;
    if (elf_kind(elf()) != ELF_K_ELF || elf_getshdrstrndx(elf(), &names) != 0) return;
    for (Section next; (next.handle = elf_nextscn(elf(), next.handle)) != nullptr;) {
      if (gelf_getshdr(next.handle, &next.header) == nullptr) break;
      next.name = string_at(names, next.header.sh_name);
      sections_.emplace(elf_ndxscn(next.handle), next);
    }
  }

  Elf* elf() const { return elf_.get(); }
  const std::map<std::size_t, Section>& sections() const { return sections_; }

  /// From the tables of one type.
  std::vector<Names::Entry> symbols(GElf_Word type) const {
    std::map<std::size_t, std::vector<Names::Entry>> by_section;
    for (const auto& [index, table] : sections_) {
      if (table.header.sh_type != type) continue;
      Elf_Data* data = elf_getdata(table.handle, nullptr);
      GElf_Sym symbol{};
      for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
        if (auto entry = entry_for(symbol, table.header)) {
          by_section[symbol.st_shndx].push_back(std::move(*entry));
        }
      }
    }
    std::vector<Names::Entry> all;
    for (auto& [index, entries] : by_section) {
      const GElf_Shdr& home = sections_.at(index).header;
      reach_to_next(entries, home.sh_addr + home.sh_size);
      std::ranges::move(entries, std::back_inserter(all));
    }
    return all;
  }

 private:
  std::string_view string_at(std::size_t table, std::size_t offset) const {
    const char* text = elf_strptr(elf(), table, offset);
    return text != nullptr ? text : "";
  }

  std::optional<Names::Entry> entry_for(const GElf_Sym& symbol, const GElf_Shdr& table) const {
    const auto home = sections_.find(symbol.st_shndx);
    const std::string_view name = string_at(table.sh_link, symbol.st_name);
    if (home == sections_.end() || !takes_room(home->second.header) || name.empty() ||
        GELF_ST_TYPE(symbol.st_info) == STT_TLS) {
      return std::nullopt;
    }
    // Code written in assembly often has no sizes. In data, such a symbol only marks a border.
    const bool code = (home->second.header.sh_flags & SHF_EXECINSTR) != 0;
    return Names::Entry{.name = std::string{name.substr(0, name.find('@'))},
                        .span = {symbol.st_value, symbol.st_size},
                        .marker = symbol.st_size == 0 && !(code && table.sh_type == SHT_SYMTAB)};
  }

  Fd fd_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, &elf_end};
  std::map<std::size_t, Section> sections_;
};

Object::Object(const std::string& path) : file_(std::make_unique<File>(path)) {
  GElf_Phdr header{};
  for (int i = 0; gelf_getphdr(file_->elf(), i, &header) != nullptr; ++i) {
    if (header.p_type == PT_TLS)
      thread_local_size_ = round_up(header.p_memsz, std::max<std::uint64_t>(header.p_align, 1));
    if (header.p_type != PT_LOAD) continue;
    segments_.push_back({{header.p_vaddr, header.p_memsz}, header.p_offset, header.p_filesz});
  }
  for (const auto& [index, section] : file_->sections()) {
    if (!takes_room(section.header) || section.header.sh_size == 0) continue;
    sections_.push_back({section.name, {section.header.sh_addr, section.header.sh_size}});
  }
}

Object::~Object() = default;

const Object::File& Object::debug_file() {
  if (!debug_file_) {
    const void* start = nullptr;
    const ssize_t size = dwelf_elf_gnu_build_id(file_->elf(), &start);
    const ByteView id{static_cast<const std::uint8_t*>(start), std::size_t(std::max(size, 0L))};
    debug_file_ =
        std::make_unique<File>(id.empty() ? ""
                                          : fmt::format("{}/{:02x}/{:02x}.debug", kDebugFiles,
                                                        id.front(), fmt::join(id.subspan(1), "")));
  }
  return *debug_file_;
}

std::optional<Span> Object::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Names::Entry::name);
  return found == sections_.end() ? std::nullopt : std::optional{found->span};
}

std::string Object::section_at(std::uint64_t address) const {
  const auto found = std::ranges::find_if(
      sections_, [&](const Names::Entry& section) { return section.span.holds(address); });
  return found == sections_.end() ? "" : found->name;
}

Names& Object::symbols() {
  if (!symbols_) {
    std::vector<Names::Entry> entries = file_->symbols(SHT_SYMTAB);
    if (entries.empty()) entries = debug_file().symbols(SHT_SYMTAB);
    if (entries.empty()) entries = file_->symbols(SHT_DYNSYM);
    symbols_.emplace(std::move(entries));
  }
  return *symbols_;
}

DebugInfo& Object::debug_info() {
  if (!debug_info_) {
    debug_info_ = std::make_unique<DebugInfo>(file_->elf(), file_->elf());
    if (debug_info_->empty() && debug_file().elf() != nullptr) {
      debug_info_ = std::make_unique<DebugInfo>(file_->elf(), debug_file().elf());
    }
  }
  return *debug_info_;
}

SourcePlace Object::place_at(std::uint64_t address) {
  const std::vector<SourcePlace> places = debug_info().places_at(address);
  const auto own = std::ranges::find_if(
      places, [](const SourcePlace& each) { return !each.source.starts_with("/usr/"); });
  SourcePlace place = own != places.end() ? *own : places.front();
  const Names::Entry* entry = symbols().at(address);
  if (place.function.empty() && entry != nullptr) place.function = demangle(entry->name);
  return place;
}

std::uint64_t Object::entry_point() const {
  GElf_Ehdr header{};
  gelf_getehdr(file_->elf(), &header);
  return header.e_entry;
}

}  // namespace twinvm::symbols
