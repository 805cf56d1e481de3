#pragma once

#include "base/error.h"
#include "world/saving/saved.h"

namespace twinvm::world {

/// Stands for a descriptor that a resumed guest cannot have again. Many are never used, so it ends
/// the run only when the guest would learn something wrong from it.
class MissingFile final : public File {
 public:
  struct Used : Error {
    using Error::Error;
  };

  MissingFile(SavedChannel saved, std::string reason)
      : File({.st_mode = saved.mode}), saved_(std::move(saved)), reason_(std::move(reason)) {}

  const SavedChannel& saved() const { return saved_; }

  int descriptor() const override { return -1; }
  Reply perform(const Request& request) override {
    if (request.op == Op::close) return {};
    if (request.op == Op::path_of) return reply_with(bytes_of_text(saved_.path));
    // The C library asks these of its streams, whether it uses them or not.
    if (saved_.kind == SavedChannel::Kind::stream) {
      if (request.op == Op::stat) return {0, copy_of(bytes_of(status()))};
      if (request.op == Op::seek) return {-ESPIPE};
    }
    stop();
  }
  Found open(int /*flags*/, mode_t /*mode*/, mode_t /*umask*/) override { stop(); }
  Found lookup(const std::string& /*name*/) override { stop(); }
  Found create(const std::string& /*name*/, int /*flags*/, mode_t /*mode*/,
               mode_t /*umask*/) override {
    stop();
  }
  std::int64_t change_entry(const std::string& /*name*/, const Request& /*request*/) override {
    stop();
  }
  std::int64_t rename(const std::string& /*name*/, File& /*to*/, const std::string& /*new_name*/,
                      unsigned /*flags*/) override {
    stop();
  }
  std::int64_t link(File& /*source*/, const std::string& /*name*/) override { stop(); }

 private:
  [[noreturn]] void stop() const { throw Used{"the guest cannot go on: " + reason_}; }

  SavedChannel saved_;
  std::string reason_;
};

}  // namespace twinvm::world
