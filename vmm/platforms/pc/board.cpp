#include "platforms/pc/board.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

#include "base/overloaded.h"
#include "platforms/pc/memory_map.h"

namespace twinvm::pc {
namespace {

using namespace devices;

/// The console of Bochs and QEMU, for guests that have no serial driver.
constexpr std::uint16_t kDebugPort = 0xe9;
/// What a read finds where no device answers.
constexpr std::uint8_t kFloatingBus = 0xff;

std::uint64_t value_of(ByteView data) {
  std::uint64_t value = 0;
  copy_bytes(data, writable_bytes_of(value));
  return value;
}

void fill(ByteSpan data, std::uint64_t value) {
  copy_bytes(bytes_of(value).first(data.size()), data);
}

bool has_work(const PciBus::Device& device) {
  return std::visit([](const auto& each) { return each.has_work(); }, device);
}

virtio::Transport& transport_of(PciBus::Device& device) {
  return std::visit([](auto& each) -> virtio::Transport& { return each.transport(); }, device);
}

}  // namespace

Board::Board(const Configuration& configuration, GuestMemory& memory, World& world)
    : configuration_(configuration), ram_(memory), world_(world) {
  reset();
}

void Board::reset() {
  interrupts_ = InterruptController{configuration_.cpus};
  pit_ = Pit{};
  uart_ = Uart{};
  power_ = Power{};
  watchdog_ = Watchdog{};
  pci_ = PciBus{};
  // Disks come first, so that a disk's place on the bus is its place in the configuration.
  for (const AttachedDisk& disk : configuration_.disks) {
    const std::string serial =
        !disk.serial.empty() ? disk.serial : fmt::format("twinvm{}", pci_.devices().size());
    pci_.plug(virtio::Block{{disk.size, disk.read_only, serial}});
  }
  if (configuration_.network != Handle::none) pci_.plug(virtio::Net{configuration_.mac});
  pci_.plug(virtio::Rng{});
  for (const SharedFolder& folder : configuration_.shares) pci_.plug(virtio::Fs{folder.tag});
}

void Board::power_on() {
  clock_.start(world_);
  for (const SharedFolder& folder : configuration_.shares)
    shares_.push_back(share::begin_session(folder, world_));
  if (configuration_.command != CommandMode::none) console_.redirect(Handle::standard_error);
  if (configuration_.command == CommandMode::batch) console_.ignore_input();
}

void Board::access(const cpu::PortAccess& access) {
  for (std::size_t at = 0; at < access.data.size(); at += access.width) {
    const ByteSpan item = access.data.subspan(at, access.width);
    if (access.write) {
      write_port(access.port, access.width, value_of(item));
    } else {
      fill(item, read_port(access.port, access.width));
    }
  }
}

void Board::access(unsigned cpu, const cpu::MemoryAccess& access) {
  if (InterruptController::claims(access.address)) {
    const bool timed = InterruptController::needs_time(access.address);
    const GuestTime time = timed ? now() : clock_.last_read();
    if (access.write) {
      interrupts_.write(cpu, access.address, value_of(access.data), time);
    } else {
      fill(access.data, interrupts_.read(cpu, access.address, time));
    }
  } else {
    if (access.write) {
      pci_.write(access.address, access.data.size(), value_of(access.data));
    } else {
      fill(access.data, pci_.read(access.address, access.data.size()));
    }
    serve_pci();
  }
}

std::uint32_t Board::read_port(std::uint16_t port, unsigned width) {
  std::uint32_t value = 0;
  if (Power::claims(port)) {
    value = power_.read(port, width, kPmTimerPorts.contains(port) ? now() : clock_.last_read());
  } else if (PciBus::claims(port)) {
    value = pci_.read(port, width);
    serve_pci();
  } else if (is_watchdog(port)) {
    value = watchdog_.read(port);
  } else {
    for (unsigned i = 0; i < width; ++i) writable_bytes_of(value)[i] = read_byte(port + i);
  }
  return value;
}

void Board::write_port(std::uint16_t port, unsigned width, std::uint32_t value) {
  if (Power::claims(port)) {
    power_request_ = power_.write(port, width, value);
    interrupts_.set_line(kSciIrq, power_.interrupt());
  } else if (PciBus::claims(port)) {
    pci_.write(port, width, value);
    serve_pci();
  } else if (is_watchdog(port)) {
    write_watchdog(port, value);
  } else {
    for (unsigned i = 0; i < width; ++i) write_byte(port + i, bytes_of(value)[i]);
  }
}

std::uint8_t Board::read_byte(std::uint16_t port) {
  std::uint8_t value = kFloatingBus;
  if (kCom1Ports.contains(port)) {
    value = uart_.read(port - kCom1Ports.first);
    exchange_with_console();
  } else if (InterruptController::claims(port)) {
    value = interrupts_.read(port);
  } else if (Pit::claims(port)) {
    value = pit_.read(port, now());
  } else if (kRtcPorts.contains(port)) {
    value = rtc_.read(port - kRtcPorts.first, clock_.wall_time(now()));
    interrupts_.set_line(kRtcIrq, rtc_.interrupt());
  }
  return value;
}

void Board::write_byte(std::uint16_t port, std::uint8_t value) {
  if (kCom1Ports.contains(port)) {
    uart_.write(port - kCom1Ports.first, value);
    exchange_with_console();
  } else if (InterruptController::claims(port)) {
    interrupts_.write(port, value);
  } else if (Pit::claims(port)) {
    pit_.write(port, value, now());
  } else if (kRtcPorts.contains(port)) {
    rtc_.write(port - kRtcPorts.first, value, clock_.wall_time(now()));
    interrupts_.set_line(kRtcIrq, rtc_.interrupt());
  } else if (port == kDebugPort) {
    console_.print(bytes_of(value), clock_.last_read());
  }
}

bool Board::is_watchdog(std::uint16_t port) const {
  return kWatchdogPorts.contains(port) &&
         configuration_.monitoring.watchdog != WatchdogAction::none;
}

void Board::write_watchdog(std::uint16_t port, std::uint16_t value) {
  watchdog_.write(port, value, now());
  if (port == Watchdog::kFeedPort &&
      configuration_.monitoring.watchdog == WatchdogAction::rollback) {
    world_.call({.op = Op::alert, .args = {static_cast<std::int64_t>(Alert::watchdog_fed)}});
  }
}

void Board::bark() {
  console_.flush(world_);
  world_.call({.op = Op::alert, .args = {static_cast<std::int64_t>(Alert::watchdog_expired)}});
}

void Board::collect_dma_faults(std::size_t device) {
  const virtio::DmaFaults faults = transport_of(pci_.devices()[device]).take_faults();
  if (!configuration_.monitoring.present) return;
  fault_queue_.add(device, faults);
  fault_queue_.flush(world_, clock_.last_read());
}

void Board::inject_stray_dma(std::size_t device, unsigned count) {
  if (device >= pci_.devices().size()) return;
  // Where kernels are loaded, so that it would be noticed.
  for (unsigned i = 0; i < count; ++i) {
    transport_of(pci_.devices()[device]).write_astray(ram_, kExtendedStart, bytes_of(~0ULL));
  }
  collect_dma_faults(device);
}

void Board::exchange_with_console() {
  // An access can lower the line and the exchange raise it again, which must count as an edge.
  interrupts_.set_line(kCom1Irq, uart_.interrupt());
  console_.print(uart_.take_output(), clock_.last_read());
  console_.feed(uart_);
  interrupts_.set_line(kCom1Irq, uart_.interrupt());
}

void Board::serve_disk(virtio::Block& block, std::size_t index) {
  const AttachedDisk& attached = configuration_.disks.at(index);
  const auto serve = [&](Disk&& disk) { block.serve(ram_, disk); };
  if (attached.handle != Handle::none) return serve(WorldDisk{world_, attached.handle});
  if (attached.read_only) return serve(MadeDisk{attached});
  serve(CommandDisk{attached, console_, command_});
}

void Board::serve_pci() {
  const std::span devices = pci_.devices();
  for (std::size_t index = 0; index < devices.size(); ++index) {
    if (!has_work(devices[index])) continue;
    std::visit(
        Overloaded{
            [&](virtio::Block& block) { serve_disk(block, index); },
            [&](virtio::Fs& fs) {
              const std::size_t share = index - (devices.size() - shares_.size());
              share::Server server{configuration_.shares.at(share), shares_.at(share), world_};
              fs.serve(ram_, server);
            },
            [&](virtio::Net& card) {
              WorldNetwork network{world_, configuration_.network};
              card.serve(ram_, network);
            },
            [&](virtio::Rng& rng) {
              WorldEntropy entropy{world_};
              rng.serve(ram_, entropy);
            }},
        devices[index]);
    collect_dma_faults(index);
  }
  pci_.signal(interrupts_);
}

bool Board::awaits_frames() const {
  return !network_unplugged_ && std::ranges::any_of(pci_.devices(), [](const auto& device) {
    const auto* card = std::get_if<virtio::Net>(&device);
    return card != nullptr && card->can_receive();
  });
}

void Board::receive_frames() {
  WorldNetwork network{world_, configuration_.network};
  const std::size_t index = configuration_.disks.size();
  std::get<virtio::Net>(pci_.devices()[index]).receive(ram_, network);
  collect_dma_faults(index);
  network_unplugged_ = network.unplugged();
}

void Board::run_timers(GuestTime time, bool busy) {
  if (pit_.advance(time)) interrupts_.pulse(kPitIrq);
  rtc_.advance(clock_.wall_time(time));
  interrupts_.set_line(kRtcIrq, rtc_.interrupt());
  if (time < next_tick(busy)) return;
  interrupts_.advance(time);
  last_tick_ = time;
}

GuestTime Board::next_tick(bool busy) const {
  return std::max(interrupts_.deadline(), last_tick_ + (busy ? configuration_.busy_tick : 0s));
}

void Board::attend(bool busy) {
  const GuestTime time = now();
  run_timers(time, busy);
  console_.attend(world_, time);
  exchange_with_console();
  if (watchdog_.expire(time)) bark();
  fault_queue_.flush(world_, time);
  if (awaits_frames()) receive_frames();
  serve_pci();
}

Wakeup Board::wakeup(bool busy) const {
  const bool unfinished = std::ranges::any_of(pci_.devices(), has_work);
  Wakeup wakeup{clock_.instant(
      std::min({unfinished ? clock_.last_read() : kNoDeadline, next_tick(busy), pit_.deadline(),
                clock_.guest_time(rtc_.deadline()), console_.deadline(), watchdog_.deadline(),
                fault_queue_.deadline()}))};
  console_.add_interests(wakeup);
  if (awaits_frames()) wakeup.interests.push_back({configuration_.network, POLLIN});
  return wakeup;
}

void Board::press_power_button() {
  power_.press_button();
  interrupts_.set_line(kSciIrq, power_.interrupt());
}

}  // namespace twinvm::pc
