#include "tools/launch/resume.h"

#include <fcntl.h>

#include "platforms/pc/disk_image.h"
#include "storage/durable/chain.h"
#include "storage/durable/rewind.h"
#include "tools/launch/boot.h"
#include "tools/launch/raw_terminal.h"
#include "world/disk/disk.h"

namespace twinvm::launch {
namespace {

/// What the user has not chosen anew is as it was.
void recall(RunOptions& options, const durable::Checkpoint& checkpoint) {
  const durable::Settings& saved = checkpoint.header.settings;
  if (!options.mode_given)
    options.machine.mode = saved.reliable ? Mode::reliable : Mode::performance;
  if (!options.interval_given) options.machine.interval = saved.interval;
  if (!options.save_every && saved.save_every > 0s) options.save_every = saved.save_every;
  options.memory = saved.memory;
  options.allow_switch = options.allow_switch || saved.allow_switch;

  recall_network(options, saved.network, saved.forwards);
  if (options.uses_overlay() && !checkpoint.world.overlay) {
    fail(
        "a guest that has been changing real files cannot go on under an overlay, which --overlay "
        "asks for and faults in performance mode need");
  }
  options.overlay = checkpoint.world.overlay;
}

durable::Checkpoint look_up(RunOptions& options, const ResumeOptions& given) {
  if (given.directory.empty()) fail("a directory is missing: twinvm resume [options] DIR");
  if (options.memory || options.cpus || options.cpu) {
    fail("a resumed guest keeps its --memory and --cpus, and its --cpu");
  }
  durable::Directory directory{given.directory};
  if (!options.checkpoint_dir.empty() &&
      durable::Directory{options.checkpoint_dir}.path() != directory.path()) {
    fail(
        "a resumed guest goes on saving where it is resumed from, not in another --checkpoint-dir");
  }
  // A script that goes by whether the folder exists must not come here for ever.
  if (directory.was_used() && directory.list().empty()) {
    directory.lock();
    if (directory.clear_false_start()) {
      fail("{} holds no checkpoint, as its guest never ran. It is cleared: start the guest afresh",
           directory.path().native());
    }
  }
  durable::Checkpoint checkpoint = peek(directory);
  recall(options, checkpoint);
  options.checkpoint_dir = directory.path();
  options.resume.value().run = checkpoint.header.run;
  return checkpoint;
}

}  // namespace

void recall_network(RunOptions& options, const std::string& network, const Arguments& forwards) {
  const bool has_card = !network.empty() || !forwards.empty();
  if (!has_card && (!options.network.empty() || !options.forwards.empty())) {
    fail("the guest has no network card, and cannot be given one now");
  }
  if (options.network.empty() && options.forwards.empty()) options.forwards = forwards;
  if (options.network.empty()) options.network = network;
}

void adopt_devices(const world::SavedWorld& saved, Fd frames, HostWorld& host) {
  const std::set<std::string> stale = durable::stale_copies(saved);
  for (const auto& [handle, channel] : saved.channels) {
    if (channel.kind != world::SavedChannel::Kind::device) continue;
    if (!S_ISREG(channel.mode) && !S_ISBLK(channel.mode)) continue;
    const bool written = !saved.overlay && (channel.flags & O_ACCMODE) != O_RDONLY;
    std::string image = channel.path;
    std::string mirror = channel.mirror ? channel.mirror->path : "";
    if (stale.contains(image)) image = std::exchange(mirror, {});
    if (stale.contains(mirror)) mirror.clear();
    if (channel.mirror && mirror.empty()) {
      // The other may have been renewed meanwhile, and would fall behind again.
      if (written && !ras::Disk::mark_survivor(image)) fail_errno(image + " cannot be marked");
      say(fmt::format("{} goes on alone, as the other file of its disk has failed", image));
    }
    const pc::DiskImage disk = pc::reopen_disk(image, mirror, channel.format, written);
    host.adopt_disk(disk.file, disk.mirror);
  }
  if (frames) host.adopt(std::move(frames));
}

int resume(const ResumeOptions& given) {
  RunOptions options = given.run;
  options.resume = given.resume;
  durable::Checkpoint checkpoint;
  std::unique_ptr<Guest> guest;
  cpu::Cpuid processor;
  std::optional<net::Backend> network;
  Fd frames;
  fill_standard_descriptors();
  try {
    checkpoint = look_up(options, given);
    processor = checkpoint.origin->processor;
    guest = state::revive(*std::exchange(checkpoint.origin, nullptr));
    frames = open_network(options, network);
  } catch (const std::exception&) {
    // This ends as any other failed run does, with a message and a report.
    return run_guest(options, [](HostWorld& /*host*/) -> std::unique_ptr<Guest> { throw; });
  }

  const bool booted = guest->booted();
  if (options.choose_host(booted, processor)) {
    guest.reset();
    return run_nested(options, job_with_network(std::move(frames)));
  }
  std::optional<RawTerminal> terminal;
  if (booted) terminal.emplace();
  return run_guest(options, [&](HostWorld& host) {
    adopt_devices(checkpoint.world, std::move(frames), host);
    return std::move(guest);
  });
}

}  // namespace twinvm::launch
