#include "tools/experiment/files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "world/merge.h"

namespace twinvm::experiment {
namespace {

/// Lists the changes that are not bytes of a file.
constexpr const char* kOtherChanges = "other changes";

std::string first_name_of(Handle handle) {
  constexpr std::array kStandard{"stdin", "stdout", "stderr"};
  const auto number = static_cast<std::uint64_t>(handle);
  return number < kStandard.size() ? kStandard[number] : fmt::format("handle {}", number);
}

void truncate(Files::File& file, std::uint64_t length) {
  file.written.erase(file.written.lower_bound(length), file.written.end());
  if (end_of(file.written) > length) {
    auto& [offset, bytes] = *file.written.rbegin();
    bytes.resize(length - offset);
  } else if (end_of(file.written) < length) {
    file.written[length];  // An empty piece stands for the size.
  }
  file.kept = std::min(file.kept, length);
  file.changed = true;
}

void write(Files::File& file, std::uint64_t offset, ByteView bytes) {
  put(file.written, offset, bytes);
  file.changed = true;
}

}  // namespace

void put(Pieces& pieces, std::uint64_t offset, ByteView bytes) {
  if (bytes.empty()) return;
  auto piece = pieces.upper_bound(offset);
  if (piece == pieces.begin() || (--piece)->first + piece->second.size() < offset) {
    piece = pieces.emplace(offset, Bytes{}).first;
  }
  Bytes& joined = piece->second;
  const auto place = [&](std::uint64_t at, ByteView part) {
    joined.resize(std::max(joined.size(), at - piece->first + part.size()));
    copy_bytes(part, ByteSpan{joined}.subspan(at - piece->first));
  };
  for (auto next = std::next(piece); next != pieces.end() && next->first <= offset + bytes.size();
       next = pieces.erase(next)) {
    place(next->first, next->second);
  }
  place(offset, bytes);
}

std::uint64_t end_of(const Pieces& pieces) {
  return pieces.empty() ? 0 : pieces.rbegin()->first + pieces.rbegin()->second.size();
}

void get(const Pieces& pieces, std::uint64_t offset, ByteSpan buffer) {
  auto piece = pieces.upper_bound(offset);
  if (piece != pieces.begin()) --piece;
  for (; piece != pieces.end() && piece->first < offset + buffer.size(); ++piece) {
    const std::uint64_t start = std::max(offset, piece->first);
    const std::uint64_t end = std::min(offset + buffer.size(), piece->first + piece->second.size());
    if (start >= end) continue;
    copy_bytes(ByteView{piece->second}.subspan(start - piece->first, end - start),
               buffer.subspan(start - offset));
  }
}

Files::Open& Files::operator[](Handle handle) {
  Open& entry = open_[handle];
  if (!entry.file) entry.file = file_named(first_name_of(handle));
  return entry;
}

std::shared_ptr<Files::File> Files::file_named(const std::string& name) {
  std::shared_ptr<File>& file = named_[name];
  if (!file) file = std::make_shared<File>(File{name});
  return file;
}

std::string Files::name_of(Handle handle, const std::string& path) {
  std::string start = handle == Handle::none ? "." : (*this)[handle].file->first_name;
  if (path.empty()) return start;
  // The "./" keeps a file from taking the name of a stream.
  const std::string name = (std::filesystem::path{start} / path).lexically_normal();
  return name.starts_with('/') ? name : "./" + name;
}

void Files::observe(const Request& request, const Reply& reply) {
  if (reply.result < 0) return;
  const auto count = static_cast<std::uint64_t>(reply.result);
  const ByteView data = ByteView{request.data}.first(std::min(count, request.data.size()));
  const auto entry = [&]() -> Open& { return (*this)[request.handle]; };
  switch (request.op) {
    case Op::open: return open(request, Handle{reply.result});
    case Op::create_anonymous: open_[Handle{reply.result}] = {std::make_shared<File>()}; return;
    case Op::close: open_.erase(request.handle); return;
    case Op::read: entry().offset += count; return;
    case Op::seek: entry().offset = count; return;
    case Op::set_append: entry().append = request.args[0] != 0; return;
    case Op::write:
      if (entry().append) entry().offset = end_of(entry().file->written);
      write(*entry().file, entry().offset, data);
      entry().offset += count;
      return;
    case Op::write_at: return write(*entry().file, request.args[0], data);
    case Op::merge:
      return write(*entry().file, request.args[0],
                   world::Merge{request, request.args[0] + count}.after);
    case Op::truncate: return truncate(*entry().file, request.args[0]);
    case Op::rename: {
      const std::string from = name_of(request.handle, request.path);
      const std::shared_ptr<File> file = file_named(from);
      named_.erase(from);
      named_[name_of(request.new_handle, request.name)] = file;
      if (!file->changed) note("rename", request);
      return;
    }
    case Op::remove: {
      const auto gone = named_.extract(name_of(request.handle, request.path));
      if (!gone || !gone.mapped()->changed) note("remove", request);
      return;
    }
    case Op::make_node: return note("make", request);
    case Op::make_symlink:
    case Op::link: return note("link", request);
    case Op::change_mode: return note("chmod", request);
    case Op::change_owner: return note("chown", request);
    default: return;
  }
}

void Files::open(const Request& request, Handle handle) {
  const auto flags = static_cast<int>(request.args[0]);
  const std::string name = name_of(request.handle, request.path);
  Open opened{.append = (flags & O_APPEND) != 0};
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    opened.file = std::make_shared<File>();
  } else if (name == "stdout" || name == "stderr") {
    opened = {.file = file_named(name), .append = true};
    for (auto& [other, entry] : open_) entry.append = entry.append || entry.file == opened.file;
  } else {
    opened.file = request.path.empty() ? (*this)[request.handle].file : file_named(name);
    if ((flags & O_TRUNC) != 0) truncate(*opened.file, 0);
    if ((flags & O_CREAT) != 0) opened.file->changed = true;
  }
  open_[handle] = std::move(opened);
}

void Files::note(std::string_view what, const Request& request) {
  File& list = *file_named(kOtherChanges);
  const std::string line =
      fmt::format("{} {} {} {:o}\n", what, name_of(request.handle, request.path), request.name,
                  fmt::join(request.args, " "));
  write(list, end_of(list.written), bytes_of_text(line));
}

Output Files::output(int exit_status) const {
  Output output{exit_status};
  for (const auto& [name, file] : named_) {
    if (file->changed) output.written[name] = file->written;
  }
  return output;
}

}  // namespace twinvm::experiment
