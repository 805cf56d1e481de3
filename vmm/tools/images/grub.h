#pragma once

#include <deque>
#include <span>

#include "tools/images/entry.h"
#include "tools/images/grub_syntax.h"

namespace twinvm::images::grub {

/// Runs a grub.cfg as far as it decides what is booted. Commands that only show something, or load
/// a module, succeed and do nothing.
class Interpreter {
 public:
  Interpreter(Volumes& volumes, const Place& configuration);

  Entry boot_default();

 private:
  using Words = std::vector<std::string>;
  using Arguments = std::span<const std::string>;

  /// One line of a menu.
  struct Item {
    std::string id;
    Words words;  ///< The title, and what follows it.
    const Block* body = nullptr;
    std::optional<Entry> ready;  ///< For one that has no body.
  };

  // ---- grub_script.cpp: the language
  bool run(const Block& block);
  bool run(const Statement& statement);
  bool call(const Block& body, Arguments arguments);
  bool source(const Place& file);
  Words expand(std::span<const Word> words);
  std::string value_of(const std::string& name) const;
  void set(const std::string& assignment);
  bool test(Arguments words);
  bool test_one(Arguments words);

  // ---- grub_commands.cpp
  bool command(const std::string& name, Arguments arguments);
  void add_item(const Words& words, const Block& body);
  void add_loader_entries();
  bool load_environment(Arguments arguments);
  bool search(const std::string& name, Arguments arguments);
  Place place_of(std::string path) const;

  Volumes& volumes_;
  Place configuration_;
  std::deque<Block> scripts_;
  std::map<std::string, std::string> variables_;
  std::map<std::string, const Block*> functions_;
  Words parameters_;
  std::vector<Item> menu_;
  Entry entry_;

  bool succeeded_ = true;
  bool returning_ = false;
  unsigned depth_ = 0;
  std::size_t work_ = 0;
};

}  // namespace twinvm::images::grub
