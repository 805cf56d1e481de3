#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace twinvm::libvirt {

/// The value of one of QEMU's options: `KIND,name=value,...`, or the same as a JSON object.
/// Whoever reads it takes out what it understands, and `finish` refuses the rest.
class Properties {
 public:
  /// A first item with no `=` is the value of the property `first`.
  Properties(std::string option, std::string_view text, const std::string& first);

  /// JSON's true and false read as "on" and "off", and a nested member as "outer.inner".
  std::optional<std::string> take(const std::string& name);
  std::string require(const std::string& name);
  bool is_on(const std::string& name);

  /// Takes properties whose value makes no difference to the guest.
  void ignore(std::initializer_list<const char*> names);

  /// Takes a property that may only be absent or have one of `values`.
  void allow(const std::string& name, std::initializer_list<std::string_view> values,
             std::string_view advice = {});

  void finish() const;

  /// Throws an Error that names the option and `what` in it.
  [[noreturn]] void refuse(std::string_view what, std::string_view advice = {}) const;

 private:
  void read_list(std::string_view text, const std::string& first);
  void read_json(std::string_view text);

  std::string option_;
  std::map<std::string, std::string> values_;
};

/// Reads the value of a property `fd`.
int descriptor_number(const std::string& text);

}  // namespace twinvm::libvirt
