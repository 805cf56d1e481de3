#include "unit/fuzz/targets.h"

#include <sstream>

#include "platforms/pc/loader/boot_plan.h"
#include "platforms/process/rewriting/file_code.h"
#include "storage/durable/checkpoint.h"
#include "storage/replay/recording.h"
#include "support/product.h"
#include "tools/control/framer.h"
#include "tools/gdb/packet.h"
#include "tools/inject/fault.h"
#include "tools/libvirt/invocation.h"
#include "unit/devices/driver.h"
#include "unit/pc/fake_kernel.h"

namespace twinvm::fuzz {
namespace {

std::vector<Bytes> texts(std::initializer_list<std::string_view> all) {
  std::vector<Bytes> seeds;
  for (const std::string_view text : all) seeds.push_back(copy_of(bytes_of_text(text)));
  return seeds;
}

/// Takes up to `size` bytes off the front.
ByteView cut_off(ByteView& input, std::size_t size) {
  size = std::min(size, input.size());
  return std::exchange(input, input.subspan(size)).first(size);
}

bool parse_kernel(ByteView input) {
  pc::Kernel kernel = pc::prepare_kernel(input);
  return !pc::plan_boot(kernel, {.memory = 64 * kMiB, .cpus = 2}).segments.empty();
}

std::vector<Bytes> kernels() {
  const Bytes code{0x0f, 0x31, 0x0f, 0x22, 0xe0, 0xf3, 0x90, 0xc3};  // rdtsc, a CR4 write, pause
  const Bytes vmlinux = test::FakeKernel::linux_with(code).elf();
  constexpr std::uint32_t kMagic = 0x1badb002, kHasAddresses = 1 << 16;
  const std::vector<std::uint32_t> multiboot{
      kMagic, kHasAddresses, -(kMagic + kHasAddresses), kMiB, kMiB, 0, 0, kMiB + 32, 0xf4c3310f};
  return {vmlinux, test::make_bz_image(vmlinux, "gzip"), copy_all(multiboot),
          test::FakeKernel{{{".text", code}}, {{"start", 0, code.size()}}}.elf()};
}

bool parse_program(ByteView input) {
  const process::Reader reader = [input](std::uint64_t offset, std::uint64_t size) {
    ByteView rest = input;
    cut_off(rest, offset);
    return copy_of(cut_off(rest, size));
  };
  process::find_file_rewrites(reader, 0, input);
  const auto file = process::ElfFile::open(reader);
  return file && file->symbol("start");
}

// A fuzzer cannot guess checksums. So its input is bare chunks, each a tag, a size and the data.
// Before them may come this tag and the format's version.
constexpr state::Tag kVersion = state::tag("vers");

Bytes sealed(ByteView input, state::Content content) {
  Bytes stream;
  std::uint32_t version = kFormatVersion;
  if (input.size() >= 8 && load<state::Tag>(input) == kVersion) {
    version = load<std::uint32_t>(cut_off(input, 8), sizeof kVersion);
  }
  state::Writer writer{state::sink_of(stream), content, state::Effort::quick, version};
  while (input.size() >= 2 * sizeof(std::uint32_t)) {
    const auto [tag, size] = load<std::array<std::uint32_t, 2>>(cut_off(input, 8));
    writer.write(tag, cut_off(input, size));
  }
  writer.finish();
  return stream;
}

Bytes unsealed(const char* fixture, state::Content content) {
  const Bytes stream = read_file(test::source_path(fixture));
  state::Reader reader{state::source_of(stream), content, fixture};
  Bytes chunks;
  const state::Sink append = state::sink_of(chunks);
  append(bytes_of(std::array{kVersion, reader.version()}));
  while (const auto chunk = reader.next()) {
    // Pages have checksums too, and would be most of the input.
    if (chunk->tag == state::tag("page") && !chunk->data.empty()) continue;
    append(bytes_of(std::array{chunk->tag, static_cast<std::uint32_t>(chunk->data.size())}));
    append(chunk->data);
  }
  return chunks;
}

bool parse_checkpoint(ByteView input) {
  const Bytes stream = sealed(input, state::Content::checkpoint);
  durable::CheckpointReader reader{state::source_of(stream), "it"};
  if (const auto& origin = reader.checkpoint().origin) state::revive(*origin);
  world::Attachments::Blocks blocks;
  reader.read_attachments(blocks);
  reader.read_pages([](const state::PageView&) {});
  return true;
}

std::vector<Bytes> checkpoints() {
  return {unsealed("tests/data/durable/format-1/00000001.full", state::Content::checkpoint),
          unsealed("tests/data/durable/format-1/00000002.step", state::Content::checkpoint)};
}

bool parse_recording(ByteView input) {
  const Bytes stream = sealed(input, state::Content::recording);
  state::Reader reader{state::source_of(stream), state::Content::recording, "it"};
  replay::Recording recording{reader};
  state::revive(recording.origin());
  return !recording.read_all().empty();
}

bool parse_fault_spec(ByteView input) {
  inject::Random random{input.size()};
  return !name_of(inject::parse_fault(text_of(input), random).place).empty();
}

bool parse_qemu_arguments(ByteView input) {
  std::istringstream words{std::string{text_of(input)}};
  return !libvirt::parse_invocation({std::istream_iterator<std::string>{words}, {}}).boot.empty();
}

bool parse_gdb_packets(ByteView input) {
  gdb::PacketParser parser;
  bool taken = false;
  for (const char byte : text_of(input)) {
    const auto message = parser.take(byte);
    if (!message || message->kind != gdb::Message::Kind::packet) continue;
    try {
      std::string_view rest = message->payload;
      gdb::cut(rest, 'M');
      gdb::hex_number(gdb::cut(rest, ','));
      taken = gdb::hex_number(gdb::cut(rest, ':')) == gdb::from_hex(rest).size();
    } catch (const gdb::Malformed&) {
      taken = false;
    }
  }
  return taken;
}

bool parse_qmp(ByteView input) {
  control::Framer framer;
  bool taken = false;
  while (!input.empty()) {
    framer.feed(text_of(cut_off(input, 7)));
    while (framer.next()) taken = true;
  }
  return taken;
}

/// The input is the guest's RAM, with the queues of a disk and of a network card in it.
bool parse_virtqueues(ByteView input) {
  using namespace devices;
  using devices::test::Driver;
  constexpr std::uint64_t kFeatures =
      Driver::kModern | virtio::feature(VIRTIO_RING_F_INDIRECT_DESC);
  constexpr std::size_t kRam = 32 * kKiB;
  Driver disk_driver{virtio::Block{{.size = kRam}}, kRam};
  Driver card_driver{virtio::Net{}, kRam};
  for (Driver* driver : {&disk_driver, &card_driver}) {
    driver->start(kFeatures | (input.size() % 2) * virtio::feature(VIRTIO_RING_F_EVENT_IDX));
    std::ranges::copy(input.first(std::min(input.size(), kRam)), driver->ram.bytes.begin());
    for (unsigned queue = 0; queue < driver->rings.size(); ++queue) driver->notify(queue);
  }
  devices::test::FakeDisk disk{kRam};
  disk_driver.model<virtio::Block>().serve(disk_driver.ram, disk);
  devices::test::FakeNetwork network;
  network.waiting.emplace_back(1500);
  card_driver.model<virtio::Net>().serve(card_driver.ram, network);
  card_driver.model<virtio::Net>().receive(card_driver.ram, network);
  return disk.moved != 0;
}

std::vector<Bytes> virtqueues() {
  constexpr std::uint64_t kBuffers = 0x2000;
  devices::test::FakeRam ram{kBuffers + 0x400};
  for (devices::test::Ring ring : {devices::test::Ring{0}, devices::test::Ring{0x1000}}) {
    ring.publish(
        ram,
        ring.add(ram, {{kBuffers, 16}, {kBuffers + 0x100, 512, true}, {kBuffers + 32, 1, true}}));
  }
  return {ram.bytes};
}

constexpr std::array<Target, 9> kTargets{{
    {"kernel", parse_kernel, kernels},
    {"program", parse_program, [] { return std::vector<Bytes>{kernels().back()}; }},
    {"checkpoint", parse_checkpoint, checkpoints},
    {"recording", parse_recording,
     [] {
       return std::vector<Bytes>{
           unsealed("tests/data/replay/version-1.rec", state::Content::recording)};
     }},
    {"fault", parse_fault_spec,
     [] {
       return texts({"reg=rbx,bit=7,at=150ms,replica=leader", "mem=lib:table+8,bits=3,cpu=1",
                     "core=1,every=3ms,times=9", "device=disk0,error=hang",
                     "phys=0x1000,error=required,step=4096"});
     }},
    {"libvirt", parse_qemu_arguments,
     [] {
       return texts(
           {"-name guest=a -S -machine microvm,usb=off -accel kvm -m 256 -smp 2,cores=2 "
            "-chardev socket,id=m,fd=16,server=on,wait=off -mon chardev=m,mode=control "
            "-kernel k -append a,,b -blockdev "
            R"({"driver":"file","filename":"d","node-name":"n"})"
            " -device virtio-blk-device,drive=n"});
     }},
    {"gdb", parse_gdb_packets, [] { return texts({"+" + gdb::frame("M1000,2:beef")}); }},
    {"qmp", parse_qmp, [] { return texts({R"({"execute":"stop","id":["}\""]})"}); }},
    {"virtqueue", parse_virtqueues, virtqueues},
}};

}  // namespace

bool Target::takes(ByteView input) const {
  try {
    return parse(input);
  } catch (const Error&) {
    return false;
  }
}

std::span<const Target> targets() { return kTargets; }

}  // namespace twinvm::fuzz
