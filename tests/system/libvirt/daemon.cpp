#include "system/libvirt/daemon.h"

#include <csignal>
#include <sstream>
#include <thread>

#include "base/error.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDaemon = "/usr/sbin/libvirtd";
constexpr const char* kDriver =
    "/usr/lib/x86_64-linux-gnu/libvirt/connection-driver/libvirt_driver_qemu.so";

/// Root's libvirtd would be the system's, with fixed paths and the host's cgroups. In a user
/// namespace root goes by another name, and gets a session's.
Arguments as_ordinary_user(Arguments command) {
  if (::geteuid() != 0) return command;
  command.insert(command.begin(), {"unshare", "--map-user=daemon", "--map-group=daemon"});
  return command;
}

}  // namespace

std::optional<std::string> Libvirtd::obstacle() {
  if (!fs::exists(kDaemon) || !fs::exists(kDriver) || !fs::exists("/usr/bin/virsh")) {
    return "needs libvirt-daemon, libvirt-daemon-driver-qemu and libvirt-clients";
  }
  if (run({as_ordinary_user({"true"})}).status != 0) return "root needs user namespaces for this";
  return std::nullopt;
}

Libvirtd::Libvirtd() {
  fs::create_directories(home_ / "config/libvirt");
  fs::create_directories(home_ / "drivers");
  fs::create_symlink(kDriver, home_.path() / "drivers" / fs::path{kDriver}.filename());
  home_.write("config/libvirt/qemu.conf", "stdio_handler = \"file\"\n");
  start();
}

Libvirtd::~Libvirtd() {
  std::istringstream names{run(virsh({"list", "--name"})).out};
  for (std::string name; names >> name;) run(virsh({"destroy", name}));
  stop();
}

Command Libvirtd::in_session(Arguments arguments) const {
  return {.arguments = std::move(arguments),
          .environment = {{"HOME", home_.path()},
                          {"XDG_CONFIG_HOME", home_ / "config"},
                          {"XDG_CACHE_HOME", home_ / "cache"},
                          {"XDG_RUNTIME_DIR", home_.path()},
                          {"DBUS_SESSION_BUS_ADDRESS", "disabled:"},
                          {"DBUS_SYSTEM_BUS_ADDRESS", "disabled:"},
                          {"LIBVIRT_DRIVER_DIR", home_ / "drivers"},
                          {"LIBVIRT_AUTOSTART", "0"},
                          {"LC_ALL", "C"}},
          .timeout = 20min};
}

Command Libvirtd::virsh(const Arguments& arguments) const {
  Arguments words{"virsh", "--quiet", "--connect",
                  "qemu+unix:///session?socket=" + home_ / "libvirt/libvirt-sock"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return in_session(words);
}

void Libvirtd::start() {
  daemon_.emplace(in_session(as_ordinary_user({kDaemon})));
  for (const Instant limit = Clock::now() + 1min; run(virsh({"list"})).status != 0;) {
    if (Clock::now() > limit) {
      daemon_->signal(SIGKILL);
      fail("libvirtd does not answer: {}", daemon_->wait().err);
    }
    std::this_thread::sleep_for(100ms);
  }
}

void Libvirtd::stop() {
  daemon_->signal(SIGTERM);
  daemon_->wait();
}

void Libvirtd::restart() {
  stop();
  start();
}

std::string Libvirtd::logs() const {
  std::string all;
  std::error_code none;
  for (const auto& log : fs::directory_iterator{home_ / "cache/libvirt/qemu/log", none}) {
    all += text_of(read_file(log.path()));
  }
  return all;
}

}  // namespace twinvm::test
