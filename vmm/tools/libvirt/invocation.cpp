#include "tools/libvirt/invocation.h"

#include <functional>
#include <span>

#include "base/error.h"
#include "tools/libvirt/peripherals.h"

namespace twinvm::libvirt {
namespace {

class Parser {
 public:
  explicit Parser(std::span<const std::string> words) : words_(words) {}

  Invocation parse() {
    while (!words_.empty()) {
      option_ = next();
      if (option_.starts_with("--")) {
        own_option();
      } else if (!flag() && !machine_option() && !peripheral_option()) {
        const bool has_value = !words_.empty() && !words_.front().starts_with('-');
        fail("{}{} is not supported", option_, has_value ? " " + words_.front() : "");
      }
    }
    if (!result_.probe && (result_.daemonize || !result_.pidfile.empty())) {
      fail("-daemonize and -pidfile are supported only with -machine none");
    }
    if (result_.incoming && !result_.paused) fail("-incoming is supported only with -S");
    // Last, so that they override what the domain's elements say.
    result_.boot.insert(result_.boot.end(), own_options_.begin(), own_options_.end());
    return result_;
  }

 private:
  std::string next() {
    if (words_.empty()) fail("{} needs a value", option_);
    return std::exchange(words_, words_.subspan(1)).front();
  }

  /// Reads the option's value, and refuses whatever `use` leaves of it.
  template <class Use>
  void with_properties(const std::string& first, Use use) {
    Properties properties{option_, next(), first};
    use(properties);
    properties.finish();
  }

  void only(const std::string& first, std::string_view value, std::string_view advice = {}) {
    with_properties(first, [&](Properties& given) { given.allow(first, {value}, advice); });
  }

  void pass(const char* option, const std::string& value) {
    if (!value.empty()) result_.boot.insert(result_.boot.end(), {option, value});
  }

  void own_option() {
    constexpr std::string_view kQmpIs = "--qmp=";
    if (option_ == "--qmp" || option_.starts_with(kQmpIs)) {
      result_.monitors.push_back(
          {.path = option_ == "--qmp" ? next() : option_.substr(kQmpIs.size())});
      return;
    }
    own_options_.push_back(option_);
    if (!words_.empty() && !words_.front().starts_with('-')) own_options_.push_back(next());
  }

  bool flag() {
    if (option_ == "-S") {
      result_.paused = true;
    } else if (option_ == "-no-shutdown") {
      result_.outlives_guest = true;
    } else if (option_ == "-no-reboot") {
      result_.boot.emplace_back("--no-reboot");
    } else if (option_ == "-daemonize") {
      result_.daemonize = true;
    } else {
      // libvirt says -no-acpi unless told otherwise, but it is by ACPI that a guest is shut down.
      return option_ == "-no-user-config" || option_ == "-nodefaults" || option_ == "-nographic" ||
             option_ == "-no-hpet" || option_ == "-no-acpi" || option_ == "-enable-kvm";
    }
    return true;
  }

  bool machine_option() {
    if (option_ == "-name" || option_ == "-uuid" || option_ == "-msg") {
      next();
    } else if (option_ == "-machine") {
      with_properties("type", std::bind_front(&Parser::machine, this));
    } else if (option_ == "-accel") {
      with_properties("accel", std::bind_front(&Parser::accelerator, this));
    } else if (option_ == "-cpu") {
      with_properties("model", processor);
    } else if (option_ == "-smp") {
      with_properties("cpus", std::bind_front(&Parser::processors, this));
    } else if (option_ == "-m") {
      with_properties("size", [&](Properties& given) { pass("--memory", given.require("size")); });
    } else if (option_ == "-kernel") {
      pass("--kernel", next());
    } else if (option_ == "-initrd") {
      pass("--initrd", next());
    } else if (option_ == "-append") {
      pass("--append", next());
    } else if (option_ == "-overcommit") {
      only("mem-lock", "off");
    } else if (option_ == "-rtc") {
      only("base", "utc", "use <clock offset='utc'/>");
    } else if (option_ == "-boot") {
      only("strict", "on");
    } else if (option_ == "-display") {
      only("type", "none");
    } else if (option_ == "-incoming") {
      only("uri", "defer");
      result_.incoming = true;
    } else if (option_ == "-pidfile") {
      result_.pidfile = next();
    } else {
      return false;
    }
    return true;
  }

  bool peripheral_option() {
    const Peripherals::Option* option = Peripherals::find(option_);
    if (option == nullptr) return false;
    with_properties(option->first, std::bind_front(option->take, &peripherals_));
    return true;
  }

  void machine(Properties& given) {
    const std::string type = given.require("type");
    result_.probe = type == "none";
    if (!result_.probe && type != "microvm") given.refuse(type, "the machine is microvm");
    given.allow("usb", {"off"});
    given.allow("hpet", {"off"});
    given.ignore({"acpi"});
    result_.dumps_memory = given.take("dump-guest-core") != "off";
    accelerator(given);
  }

  /// The nested host is QEMU's emulation, so that is what a domain of type "qemu" gets.
  void accelerator(Properties& given) {
    const std::string name = given.take("accel").value_or("kvm");
    if (name == "tcg") return pass("--host", "nested");
    if (name != "kvm" && name != "kvm:tcg") given.refuse(name);
  }

  static void processor(Properties& given) {
    given.allow("model", {"host", "max"}, "use <cpu mode='host-passthrough'/>, or no <cpu>");
    given.ignore({"migratable"});
  }

  void processors(Properties& given) {
    const std::string count = given.require("cpus");
    pass("--cpus", count);
    given.allow("maxcpus", {count}, "processors cannot be added to a running guest");
    given.allow("threads", {"1"}, "each processor is a whole core");
    given.ignore({"sockets", "dies", "cores"});
  }

  std::span<const std::string> words_;
  std::string option_;
  std::vector<std::string> own_options_;
  Invocation result_;
  Peripherals peripherals_{result_};
};

}  // namespace

bool is_for_qemu(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return false;
  const std::string& first = arguments.front();
  return first == "-S" || first == "-name" || first == "-machine";
}

Invocation parse_invocation(const std::vector<std::string>& arguments) {
  return Parser{arguments}.parse();
}

}  // namespace twinvm::libvirt
