#include "world/disk/disk.h"

#include <fcntl.h>

#include <filesystem>

#include "world/descriptors.h"
#include "world/disk/qcow2_file.h"

namespace twinvm::ras {
namespace {

constexpr auto kBlock = static_cast<std::int64_t>(4 * kKiB);

/// Other errors, such as a full file system, are not the device's.
bool is_device_error(std::int64_t result) {
  constexpr std::array kErrors{EIO, ENXIO, ENODEV, ESTALE, ETIMEDOUT, ENOTCONN, EUCLEAN};
  return std::ranges::count(kErrors, -result) != 0;
}

bool is_whole(const Request& request, const Reply& reply) {
  if (request.op == Op::read_at) return reply.result == request.args[0];
  return reply.result == std::ssize(request.data);
}

bool leave_mark(const std::string& path) {
  return static_cast<bool>(
      Fd{::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_SYNC, S_IRUSR | S_IWUSR)});
}

/// Marks a raw image that is about to look like another. False if that fails.
bool keeps_its_format(const world::File& file, const Request& write) {
  if (write.args[0] != 0 || !world::claimed_format(write.data) || world::is_qcow2(file) ||
      !S_ISREG(file.type()))
    return true;
  const std::filesystem::path image = world::path_of_descriptor(file.descriptor());
  if (image.extension() == ".raw") return true;
  // The mark must outlast any power cut that the header does.
  const Fd folder{::open(image.parent_path().c_str(), O_RDONLY | O_CLOEXEC)};
  return leave_mark(world::raw_mark_of(image)) && ::fsync(folder.get()) == 0;
}

ByteView block_of(ByteView data, std::int64_t at) {
  return data.subspan(at, std::min(kBlock, std::ssize(data) - at));
}

}  // namespace

Disk::Copy::Copy(std::string name, world::FilePtr file, Duration timeout)
    : part(Part::device(std::move(name))), backend(std::move(file), timeout) {}

Disk::Disk(const std::string& name, const world::FilePtr& image, const world::FilePtr& mirror,
           Duration timeout, Health& health)
    : HostFile(duplicate(image->descriptor())), name_(name), health_(health) {
  copies_.emplace_back(name + "/image", image, timeout);
  had_mirror = static_cast<bool>(mirror);
  if (mirror) copies_.emplace_back(name + "/mirror", mirror, timeout);
}

std::vector<world::FilePtr> Disk::copies() const {
  std::vector<world::FilePtr> files;
  for (const Copy& copy : copies_) {
    if (!copy.stale) files.push_back(copy.backend.file());
  }
  return files;
}

DiskBackend* Disk::find(std::string_view name) {
  if (name == name_) return &copies_[0].backend;
  for (Copy& copy : copies_) {
    if (copy.part.name == name) return &copy.backend;
  }
  return nullptr;
}

Reply Disk::perform(const Request& request) {
  if (request.op != Op::read_at && request.op != Op::write_at && request.op != Op::sync) {
    return copies_[0].backend.file()->perform(request);
  }
  if (!mirrored()) {
    return serve(copies_[0].online ? copies_.front() : copies_.back(), request,
                 checksum(request.data));
  }
  return request.op == Op::read_at ? read_both(request) : change_both(request);
}

Reply Disk::serve(Copy& copy, const Request& request, Checksum sum) {
  // A failed flush is not repeated: the kernel has dropped the data, and would report success.
  for (bool may_retry = request.op != Op::sync; copy.online;) {
    std::optional<Reply> reply = attempt(copy, request, sum);
    if (reply && !is_device_error(reply->result)) return std::move(*reply);
    const bool again = !reply || std::exchange(may_retry, false);
    const bool worn_out = health_.report(
        {copy.part, Severity::recoverable, reply ? "io_error" : "timeout",
         again ? Action::resubmitted : Action::passed_on,
         reply ? describe_errno(static_cast<int>(-reply->result)) : "the back end was reset"});
    if (worn_out) take_offline(copy);
    if (!again) break;
  }
  return {-EIO};
}

std::optional<Reply> Disk::attempt(Copy& copy, const Request& request, Checksum sum) {
  world::File& file = *copy.backend.file();
  if (request.op != Op::write_at) return copy.backend.attempt(request, sum);
  if (!keeps_its_format(file, request)) return Reply{-EPERM};
  if (journal == nullptr) return copy.backend.attempt(request, sum);
  journal->before_request(file, request, false);
  std::optional<Reply> reply = copy.backend.attempt(request, sum);
  // The journal takes any later change to the host's file for someone else's.
  if (reply && reply->result > 0 && world::is_qcow2(file)) {
    const std::optional<Reply> flushed = copy.backend.attempt({.op = Op::sync}, checksum({}));
    if (flushed != Reply{}) reply = flushed;
  }
  journal->after_request();
  return reply;
}

Reply Disk::change_both(const Request& request) {
  const Checksum sum = checksum(request.data);
  const std::array replies{serve(copies_[0], request, sum), serve(copies_[1], request, sum)};
  const std::array whole{is_whole(request, replies[0]), is_whole(request, replies[1])};
  if (request.op == Op::write_at) {
    const std::int64_t offset = request.args[0];
    const std::int64_t end = offset + std::ssize(request.data);
    for (std::int64_t block = offset / kBlock; block * kBlock < end; ++block) sums_.erase(block);
    if (whole[0] && whole[1]) remember(offset, request.data);
  }
  // A copy that has missed a change is out of date for good.
  if (whole[0] != whole[1]) take_offline(copies_[whole[0] ? 1 : 0]);
  return whole[0] || whole[1] ? replies[whole[0] ? 0 : 1] : Reply{-EIO};
}

Reply Disk::read_both(const Request& request) {
  const std::int64_t offset = request.args[1];
  const auto read = [&] {
    return std::array{serve(copies_[0], request), serve(copies_[1], request)};
  };
  std::array replies = read();
  const std::array whole{is_whole(request, replies[0]), is_whole(request, replies[1])};
  if (!whole[0] && !whole[1]) return {-EIO};
  if (whole[0] != whole[1]) {
    const std::size_t good = whole[0] ? 0 : 1;
    // A file that has been cut short has lost more than this.
    if (replies[1 - good].result >= 0) take_offline(copies_[1 - good]);
    mend(copies_[1 - good], offset, replies[good].data);
    return replies[good];
  }

  if (replies[0] != replies[1]) {
    // If the fault was on the way from the file, a second reading shows which was wrong.
    const std::array again = read();
    const bool passing = again[0] == again[1] && (again[0] == replies[0] || again[0] == replies[1]);
    const auto good = passing ? (again[0] == replies[0] ? 0 : 1) : right_copy(offset, replies);
    const std::string detail =
        fmt::format("the copies differ within {} bytes from {}", replies[0].data.size(), offset);
    if (!good) {
      health_.report(
          {Part::device(name_), Severity::recoverable, "mirror", Action::passed_on, detail});
      return {-EIO};
    }
    Copy& bad = copies_[1 - *good];
    if (health_.report({bad.part, Severity::corrected, "mirror", Action::repaired, detail})) {
      take_offline(bad);
    }
    if (!passing) mend(bad, offset, replies[*good].data);
    replies[0] = replies[*good];
  }
  remember(offset, replies[0].data);
  return std::move(replies[0]);
}

/// The copy that has the remembered contents in every block in which the two differ.
std::optional<std::size_t> Disk::right_copy(std::int64_t offset,
                                            const std::array<Reply, 2>& replies) {
  if (offset % kBlock != 0) return std::nullopt;
  for (std::size_t copy = 0; copy < replies.size(); ++copy) {
    bool right = true;
    for (std::int64_t at = 0; right && at < replies[copy].result; at += kBlock) {
      const ByteView own = block_of(replies[copy].data, at);
      if (same_bytes(own, block_of(replies[1 - copy].data, at))) continue;
      const auto known = sums_.find((offset + at) / kBlock);
      right = known != sums_.end() && known->second == checksum(own);
    }
    if (right) return copy;
  }
  return std::nullopt;
}

void Disk::mend(Copy& copy, std::int64_t offset, const Bytes& data) {
  if ((::fcntl(descriptor(), F_GETFL) & O_ACCMODE) == O_RDONLY) return;
  const Request write{.op = Op::write_at, .args = {offset}, .data = data};
  if (!is_whole(write, serve(copy, write, checksum(data)))) take_offline(copy);
}

void Disk::remember(std::int64_t offset, ByteView data) {
  constexpr std::size_t kMostSums = 1 << 20;
  if (sums_.size() >= kMostSums) sums_.clear();
  for (std::int64_t at = (kBlock - offset % kBlock) % kBlock; at + kBlock <= std::ssize(data);
       at += kBlock) {
    sums_[(offset + at) / kBlock] = checksum(block_of(data, at));
  }
}

void Disk::take_offline(Copy& copy) {
  if (!copy.online) return;
  const bool survives = mirrored();
  copy.online = false;
  copy.stale = survives;
  std::string detail =
      fmt::format("{} keeps failing, so {} is offline", copy.backend.path(), name_);
  if (survives) {
    const std::string survivor = copies_[copies_[0].online ? 0 : 1].backend.path();
    detail = fmt::format("{} has failed, so {} goes on with {} alone", copy.backend.path(), name_,
                         survivor);
    const bool written = (::fcntl(descriptor(), F_GETFL) & O_ACCMODE) != O_RDONLY;
    if (!mark_survivor(survivor) && written) {
      // A later run would take the stale file for a good one.
      health_.stop(copy.part, "mirror",
                   fmt::format("{} has failed, and {}{} cannot be made to say so",
                               copy.backend.path(), survivor, kSurvivorSuffix));
    }
  }
  say(detail);
  health_.removed(copy.part, Action::offline, detail);
}

bool Disk::mark_survivor(const std::string& path) {
  return leave_mark(path + std::string{kSurvivorSuffix});
}

bool Disk::is_survivor(const std::string& path) {
  return std::filesystem::exists(path + std::string{kSurvivorSuffix});
}

world::FilePtr Disks::add(const world::FilePtr& image, const world::FilePtr& mirror) {
  return disks_.emplace_back(std::make_shared<Disk>(fmt::format("disk{}", disks_.size()), image,
                                                    mirror, timeout_, health_));
}

DiskBackend* Disks::find(std::string_view name) const {
  for (const auto& disk : disks_) {
    if (DiskBackend* backend = disk->find(name)) return backend;
  }
  return nullptr;
}

}  // namespace twinvm::ras
