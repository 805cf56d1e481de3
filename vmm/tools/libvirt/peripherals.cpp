#include "tools/libvirt/peripherals.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"

namespace twinvm::libvirt {
namespace {

template <class T>
const T& defined(const std::map<std::string, T>& all, const std::string& name,
                 std::string_view by) {
  const auto found = all.find(name);
  if (found == all.end()) fail("no earlier {} defines '{}'", by, name);
  return found->second;
}

void require_listening(Properties& given) {
  if (!given.is_on("server")) given.refuse("server=off", "use <source mode='bind'/>");
  given.allow("wait", {"off"});
}

}  // namespace

const Peripherals::Option* Peripherals::find(std::string_view name) {
  static constexpr std::array<Option, 9> kOptions{{{"-add-fd", "", &Peripherals::add_fd},
                                                   {"-chardev", "backend", &Peripherals::chardev},
                                                   {"-blockdev", "driver", &Peripherals::blockdev},
                                                   {"-netdev", "type", &Peripherals::netdev},
                                                   {"-object", "qom-type", &Peripherals::object},
                                                   {"-audiodev", "driver", &Peripherals::audiodev},
                                                   {"-mon", "chardev", &Peripherals::mon},
                                                   {"-qmp", "address", &Peripherals::qmp},
                                                   {"-device", "driver", &Peripherals::device}}};
  const auto* found = std::ranges::find(kOptions, name, &Option::name);
  return found == kOptions.end() ? nullptr : found;
}

void Peripherals::add_fd(Properties& given) {
  descriptors_["/dev/fdset/" + given.require("set")] = descriptor_number(given.require("fd"));
  given.ignore({"opaque"});
}

Place Peripherals::file_at(const std::string& path, bool append) const {
  if (path.starts_with("/dev/fdset/")) return {.fd = defined(descriptors_, path, "-add-fd")};
  return {.path = path, .append = append};
}

void Peripherals::chardev(Properties& given) {
  const std::string backend = given.require("backend");
  Chardev made{.id = given.require("id")};
  if (backend == "pty") {
    made.kind = Chardev::Kind::pty;
  } else if (backend == "file") {
    made.kind = Chardev::Kind::file;
    made.place = file_at(given.require("path"), given.is_on("append"));
  } else if (backend == "socket") {
    made.kind = Chardev::Kind::socket;
    if (const auto host = given.take("host")) given.refuse("host=" + *host, "use a Unix socket");
    require_listening(given);
    const auto fd = given.take("fd");
    made.place = fd ? Place{.fd = descriptor_number(*fd)} : Place{.path = given.require("path")};
  } else if (backend != "null") {
    given.refuse(backend, "a serial port's type can be pty, file, unix or null");
  }
  if (const auto log = given.take("logfile")) made.log = file_at(*log, given.is_on("logappend"));
  chardevs_[made.id] = made;
}

void Peripherals::blockdev(Properties& given) {
  const std::string driver = given.require("driver");
  Image image;
  if (driver == "file" || driver == "host_device") {
    image.path = given.require("filename");
    given.allow("aio", {"threads"});
    given.ignore({"discard"});  // It only permits what the layer above may ask for.
  } else if (driver == "raw" || driver == "qcow2") {
    image = defined(images_, given.require("file"), "-blockdev");
    image.format = driver;
    if (const auto name = given.take("backing")) {
      const Image& below = defined(images_, *name, "-blockdev");
      image.backing_files = below.backing_files;
      image.backing_files.insert(image.backing_files.begin(), below.path);
    }
    given.allow("discard", {"ignore"});
  } else {
    given.refuse(driver, "a disk must be a local file or block device, in raw or qcow2 format");
  }
  image.read_only = given.is_on("read-only") || image.read_only;
  given.allow("cache.direct", {"off"}, "use cache='writeback', or leave it out");
  given.ignore({"auto-read-only", "cache.no-flush"});
  images_[given.require("node-name")] = image;
}

void Peripherals::netdev(Properties& given) {
  const std::string type = given.require("type");
  Network network;
  if (type == "tap") {
    given.allow("vhost", {"off"}, "add <driver name='qemu'/> to the interface");
    if (given.take("fds")) given.refuse("fds", "a network card has one queue");
    network.tap = descriptor_number(given.require("fd"));
  } else if (type != "user") {
    given.refuse(type, "an interface must be a tap or of type user");
  }
  networks_[given.require("id")] = network;
}

void Peripherals::object(Properties& given) {
  const std::string type = given.require("qom-type");
  const std::string id = given.require("id");
  if (type == "secret" && id == "masterKey0") {
    // Every domain has this key, and it only unlocks further secrets.
    invocation_.private_folder = std::filesystem::path{given.require("file")}.parent_path();
    given.ignore({"format"});
  } else if (type == "rng-random") {
    given.allow("filename", {"/dev/urandom", "/dev/random"});
  } else {
    given.refuse(type);
  }
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the table holds members.
void Peripherals::audiodev(Properties& given) {
  given.allow("driver", {"none"});
  given.ignore({"id"});
}

void Peripherals::mon(Properties& given) {
  const Chardev& socket = defined(chardevs_, given.require("chardev"), "-chardev");
  if (socket.kind != Chardev::Kind::socket) given.refuse(socket.id, "a monitor needs a socket");
  if (const std::string mode = given.take("mode").value_or("readline"); mode != "control") {
    given.refuse("mode=" + mode, "a monitor speaks QMP");
  }
  given.ignore({"id"});
  invocation_.monitors.push_back(socket.place);
}

void Peripherals::qmp(Properties& given) {
  constexpr std::string_view kUnix = "unix:";
  const std::string address = given.require("address");
  if (!address.starts_with(kUnix)) given.refuse(address, "use a Unix socket");
  require_listening(given);
  invocation_.monitors.push_back({.path = address.substr(kUnix.size())});
}

void Peripherals::device(Properties& given) {
  const std::string driver = given.require("driver");
  given.ignore({"id", "bootindex"});
  if (driver == "isa-serial") {
    plug_serial_port(given);
  } else if (driver == "virtio-blk-device") {
    plug_disk(given);
  } else if (driver == "virtio-net-device") {
    plug_network_card(given);
  } else if (driver == "virtio-rng-device") {
    given.ignore({"rng"});  // The board always has one, as it has the next.
  } else if (driver != "pvpanic") {
    given.refuse(driver);
  }
}

void Peripherals::plug_serial_port(Properties& given) {
  if (!invocation_.serial.id.empty()) given.refuse("isa-serial a second time");
  given.allow("index", {"0"}, "there is one serial port");
  invocation_.serial = defined(chardevs_, given.require("chardev"), "-chardev");
}

void Peripherals::plug_disk(Properties& given) {
  const Image& image = defined(images_, given.require("drive"), "-blockdev");
  std::string spec = image.path + (image.read_only ? ",ro" : ",rw") + ",format=" + image.format;
  if (image.format == "qcow2") invocation_.backing_files[image.path] = image.backing_files;
  if (const auto serial = given.take("serial")) spec += ",serial=" + *serial;
  given.allow("write-cache", {"on"}, "use cache='writeback', or leave it out");
  if (image.read_only) given.ignore({"share-rw"});
  for (const char* policy : {"werror", "rerror"}) given.allow(policy, {"report"});
  invocation_.boot.insert(invocation_.boot.end(), {"--disk", spec});
}

void Peripherals::plug_network_card(Properties& given) {
  if (std::exchange(has_network_card_, true)) given.refuse("virtio-net-device a second time");
  invocation_.tap = defined(networks_, given.require("netdev"), "-netdev").tap;
  std::vector<std::string>& boot = invocation_.boot;
  if (invocation_.tap < 0) boot.insert(boot.end(), {"--net", "user"});
  if (const auto mac = given.take("mac")) boot.insert(boot.end(), {"--mac", *mac});
}

}  // namespace twinvm::libvirt
