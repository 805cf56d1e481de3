#include <elf.h>

#include "base/fd.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

std::string executable(const Scratch& scratch, std::string_view name, std::string_view contents) {
  std::string path = scratch.write(name, contents);
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  return path;
}

std::string true_with(std::size_t offset, std::string_view bytes) {
  return std::string{text_of(read_file("/bin/true"))}.replace(offset, bytes.size(), bytes);
}

using ProcessLoader = InEachMode;
IN_EACH_MODE(ProcessLoader);

TEST_P(ProcessLoader, PassesArgumentsAndFacts) {
  expect_native({.arguments = {guest_program("startup"), "", "two words", "--mode"}}, 3);
}

TEST_P(ProcessLoader, RunsScripts) {
  const std::string inner =
      executable(scratch, "inner", "#! " + guest_program("startup") + "  one argument \nrest");
  executable(scratch, "outer", "#!" + inner);
  executable(scratch, "plain", "echo \"$0 $1\"\n");
  const std::string path = "/nowhere:" + scratch.path().string() + ":/usr/bin:/bin";
  expect_native({.arguments = {"env", "outer", "x"}, .environment = {{"PATH", path}}}, 3);
  EXPECT_EQ(exec({.arguments = {"plain", "x"}, .environment = {{"PATH", path}}}).out,
            scratch / "plain x\n");
}

TEST_P(ProcessLoader, ReplacesTheProgram) {
  expect_native({.arguments = {"env", "-i", "X=1", "/bin/sh", "-c", "cd /; exec /usr/bin/env"}});
  expect_native({.arguments = {"env", "/nowhere"}}, 127);
}

TEST_P(ProcessLoader, SaysWhyAProgramCannotRun) {
  struct Case {
    std::string path;
    int status;
    std::string_view cause;
  };
  const std::string whole = true_with(0, "");
  const std::vector<Case> cases{
      {"no-such-program", 127, "No such file or directory in PATH"},
      {scratch / "missing", 127, "No such file or directory"},
      {scratch.path(), 126, "directory"},
      {scratch.write("data", whole), 126, "not executable"},
      {executable(scratch, "empty", ""), 126, "empty"},
      {executable(scratch, "header", whole.substr(0, 40)), 126, "truncated"},
      {executable(scratch, "half", whole.substr(0, whole.size() / 2)), 126, "truncated"},
      {executable(scratch, "narrow", true_with(EI_CLASS, "\1")), 126, "32-bit"},
      {executable(scratch, "arm", true_with(offsetof(Elf64_Ehdr, e_machine), "\xb7")), 126,
       "another architecture (AArch64)"},
      {executable(scratch, "noise", std::string_view{"\0\1\2\3", 4}), 126, "neither"},
      {executable(scratch, "linker", true_with(whole.find("/lib64/ld-"), "/none")), 127,
       "its interpreter /none"},
      {executable(scratch, "script", "#!/nowhere\n"), 127, "its interpreter /nowhere"},
      {executable(scratch, "dos", "#!/bin/sh\r\n"), 127, "carriage return"},
      {executable(scratch, "loop", "#!" + scratch / "loop"), 126, "nested too deeply"},
  };
  for (const auto& [path, status, cause] : cases) {
    const Outcome outcome = exec({.arguments = {path}});
    EXPECT_EQ(outcome.status, status) << outcome;
    const std::string start = "twinvm: cannot run " + path + ": ";
    EXPECT_TRUE(outcome.err.starts_with(start)) << outcome;
    EXPECT_NE(outcome.err.find(cause, start.size()), std::string::npos) << outcome;
  }
}

}  // namespace
}  // namespace twinvm::test
