// The packets that look at a stopped guest, or change it.

#include <fmt/core.h>

#include "tools/gdb/session.h"

namespace twinvm::gdb {
namespace {

/// As many bytes as fit into a packet however they are encoded.
constexpr std::uint64_t kLargestRead = kLargestPacket / 2;

/// A guest names its own threads.
std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool printable = letter >= ' ' && letter <= '~';
    const bool markup = letter == '<' || letter == '>' || letter == '&' || letter == '"';
    escaped +=
        markup ? fmt::format("&#{};", int{letter}) : std::string(1, printable ? letter : '?');
  }
  return escaped;
}

}  // namespace

std::string Session::query(Text packet) {
  const Text name = cut(packet, ':');
  if (name == "qSupported") {
    return fmt::format(
        "PacketSize={:x};QStartNoAckMode+;swbreak+;vContSupported+;qXfer:features:read+;"
        "qXfer:threads:read+{}{}",
        kLargestPacket, inferior_.booted() ? "" : ";qXfer:auxv:read+;qXfer:exec-file:read+",
        motion_.replayed() ? ";ReverseContinue+;ReverseStep+" : "");
  }
  if (name == "QStartNoAckMode") {
    connection_.stop_acknowledging();
    return kDone;
  }
  // So that leaving gdb lets the guest run on.
  if (name == "qAttached") return "1";
  if (name == "qC") return fmt::format("QC{:x}", stopped_);
  return name == "qXfer" ? transfer(packet) : "";
}

std::string Session::transfer(Text arguments) {
  const Text object = cut(arguments, ':');
  if (cut(arguments, ':') != "read") return {};
  cut(arguments, ':');  // Each object has only one annex.
  std::string contents;
  if (object == "features") {
    contents = registers_.description();
  } else if (object == "threads") {
    contents = list_threads();
  } else if (object == "auxv") {
    contents = text_of(inferior_.auxiliary_vector());
  } else if (object == "exec-file") {
    contents = inferior_.executable();
  } else {
    return {};
  }
  const std::uint64_t offset = std::min(hex_number(cut(arguments, ',')), contents.size());
  const std::string part = contents.substr(offset, std::min(hex_number(arguments), kLargestRead));
  return (offset + part.size() < contents.size() ? 'm' : 'l') + part;
}

std::string Session::list_threads() {
  std::string xml = "<threads>";
  for (const Inferior::Thread& thread : inferior_.threads()) {
    xml += fmt::format(R"(<thread id="{:x}" name="{}"/>)", thread.id, xml_text(thread.name));
  }
  return xml + "</threads>";
}

std::string Session::choose_thread(Text arguments) {
  if (arguments.empty()) throw Malformed{};
  const std::optional<ThreadId> thread = parse_thread(arguments.substr(1));
  if (arguments[0] == 'c') {
    to_step_ = thread;
  } else {
    selected_ = thread.value_or(selected_);
  }
  return kDone;
}

std::string Session::read_registers() {
  const Registers values = inferior_.registers(selected_);
  std::string text;
  for (std::size_t number = 0; number < registers_.count(); ++number) {
    text += to_hex(registers_.read(values, number));
  }
  return text;
}

std::string Session::write_registers(Text values) {
  if (motion_.replayed()) return kRefused;
  Registers changed = inferior_.registers(selected_);
  for (std::size_t number = 0; number < registers_.count(); ++number) {
    const Text value = values.substr(0, 2 * registers_.size_of(number));
    if (!registers_.write(changed, number, from_hex(value))) return kRefused;
    values.remove_prefix(value.size());
  }
  inferior_.set_registers(selected_, changed);
  return kDone;
}

std::string Session::read_register(Text number) {
  if (hex_number(number) >= registers_.count()) return kRefused;
  return to_hex(registers_.read(inferior_.registers(selected_), hex_number(number)));
}

std::string Session::write_register(Text arguments) {
  const std::uint64_t number = hex_number(cut(arguments, '='));
  if (motion_.replayed() || number >= registers_.count()) return kRefused;
  Registers changed = inferior_.registers(selected_);
  if (!registers_.write(changed, number, from_hex(arguments))) return kRefused;
  inferior_.set_registers(selected_, changed);
  return kDone;
}

std::string Session::read_memory(Text arguments) {
  const VirtualAddress address{hex_number(cut(arguments, ','))};
  const Bytes bytes =
      inferior_.read(selected_, address, std::min(hex_number(arguments), kLargestRead));
  return bytes.empty() ? kRefused : to_hex(bytes);
}

std::string Session::write_memory(Text arguments, bool binary) {
  const VirtualAddress address{hex_number(cut(arguments, ','))};
  const std::uint64_t size = hex_number(cut(arguments, ':'));
  const Bytes bytes = binary ? copy_of(bytes_of_text(arguments)) : from_hex(arguments);
  if (motion_.replayed() || bytes.size() != size) return kRefused;
  return inferior_.write(selected_, address, bytes) ? kDone : kRefused;
}

}  // namespace twinvm::gdb
