#include "storage/durable/transfer.h"

#include <fmt/format.h>

#include "storage/durable/tracker.h"

namespace twinvm::durable {
namespace {

constexpr const char* kStreamName = "the saved state";

void require_same_machine(const state::Origin& origin, const Guest& guest,
                          const cpu::Cpuid& processor) {
  const Shape shape = state::revive(origin)->shape();
  if (!origin.booted || !guest.booted()) fail("only a booted guest can be loaded like this");
  if (shape.cpus != guest.shape().cpus) {
    fail("{} is of a guest with {} processors, and this one has {}", kStreamName, shape.cpus,
         guest.shape().cpus);
  }
  if (shape.memory_limit != guest.shape().memory_limit) {
    fail("{} is of a guest with another amount of RAM", kStreamName);
  }
  if (const auto missing = missing_features(origin.processor, processor); !missing.empty()) {
    fail("{} is of a guest whose processor had features that this one lacks: {}", kStreamName,
         fmt::join(missing, ", "));
  }
}

}  // namespace

void send_guest(const Fd& to, const Still& still, state::Origin origin, HostWorld& host) {
  Checkpoint checkpoint{{.last = true, .settings = {.reliable = still.reliable}},
                        std::make_shared<state::Origin>(std::move(origin)),
                        still.state()};
  PageSums sums{still.replica.memory()};
  std::vector<state::PageView> pages;
  still.for_each_change(sums, [&](PageNumber number, Checksum sum) {
    pages.push_back({number, sum, still.page(number)});
  });
  checkpoint.header.digest = sums.closed_digest();

  PagePool pool;
  std::vector<StoredPage> attached;
  world::Attachments attachments;
  attachments.begin([&](PageNumber number, ByteView page) {
    attached.push_back({number, page_checksum(page), pool.copy(page)});
  });
  checkpoint.world = host.save(attachments);
  for (const auto& [handle, channel] : checkpoint.world.channels) {
    if (!S_ISDIR(channel.mode) || channel.inherited) continue;
    fail("a guest with a shared folder can be saved only with --checkpoint-dir");
  }
  write_checkpoint(state::sink_of(to.get(), kStreamName), checkpoint, attached, pages);
}

bool receive_guest(const Fd& from, Replica& replica, const Guest& guest, HostWorld& host) {
  CheckpointReader reader{state::source_of(from.get(), kStreamName), kStreamName};
  const Checkpoint& checkpoint = reader.checkpoint();
  if (!checkpoint.origin) fail("{} is only an increment", kStreamName);
  require_same_machine(*checkpoint.origin, guest, replica.hardware().system().cpuid());

  world::Resumption resumption;
  reader.read_attachments(resumption.blocks);
  try {
    Loader loader{replica, checkpoint};
    reader.read_pages([&](const state::PageView& page) { loader.put(page); });
    loader.finish();
    host.take_over(checkpoint.world, resumption);
  } catch (const std::exception& error) {
    throw HalfLoaded{error.what()};
  }
  return checkpoint.header.settings.reliable;
}

}  // namespace twinvm::durable
