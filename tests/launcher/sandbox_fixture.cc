#include "tests/launcher/sandbox_fixture.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr const char* kImage = "base/small:1";

}  // namespace

void SandboxTest::SetUp() {
  SKIP_UNLESS_ROOT();
  const std::optional<Path> busybox = FindOnPath("busybox");
  SKIP_UNLESS(busybox && RunCommand({"ldd", *busybox}).status != 0, "needs busybox-static");

  umask(022);
  for (const char* directory : {"bin", "etc", "tmp"}) MakeDirectories(tree() / directory);
  chmod((tree() / "tmp").c_str(), 01777);
  std::filesystem::copy_file(*busybox, tree() / "bin/busybox");
  const std::string applets = RunCommand({*busybox, "--list"}).out;
  for (const std::string_view applet : Split(Trim(applets), '\n')) {
    if (applet != "busybox") std::filesystem::create_symlink("busybox", tree() / "bin" / applet);
  }
  WriteFile(tree() / "etc/passwd",
            "root:x:0:0::/root:/bin/sh\nann:x:1000:100::/home/ann:/bin/sh\n");
  WriteFile(tree() / "etc/group", "root:x:0:\naudio:x:29:ann\nusers:x:100:\n");
}

std::string SandboxTest::Image() {
  if (!std::exchange(built_, true)) node_.MustRun({"mkdsec-layer", "build", kImage, tree()});
  return kImage;
}

Words SandboxTest::RunLine(const std::string& script, const Words& flags) {
  Words line = {ProgramPath("dsec"), "run"};
  line.insert(line.end(), flags.begin(), flags.end());
  line.insert(line.end(), {Image(), "--", "sh", "-c", script});
  return line;
}

CommandResult SandboxTest::Shell(const std::string& script, const Words& flags,
                                 std::string_view input) {
  return node_.Run(RunLine(script, flags), input);
}

std::string SandboxTest::Output(const std::string& script, const Words& flags) {
  return node_.MustRun(RunLine("set -e; " + script, flags));
}

SandboxTest::Running SandboxTest::Start(const std::string& script, const Words& flags) {
  Pipe output = MakePipe();
  Process dsec =
      node_.Spawn(RunLine(script, flags), {.descriptors = {{1, output.write_end.get()}}});
  output.write_end.Reset();
  ReadThrough(output.read_end.get(), "ready\n");
  return {std::move(dsec), std::move(output.read_end)};
}

std::string ReadThrough(int fd, std::string_view marker) {
  std::string text;
  while (!text.ends_with(marker)) {
    char byte = 0;
    if (read(fd, &byte, 1) != 1) Fail("the output ended before '{}', with: {}", marker, text);
    text += byte;
  }
  return text;
}

void ExpectRefusal(const CommandResult& result, int status, const std::string& words) {
  EXPECT_EQ(result.status, status) << result.err;
  EXPECT_THAT(result.err, testing::MatchesRegex("dsec: [^\n]*\n"));
  EXPECT_THAT(result.err, testing::HasSubstr(words));
  EXPECT_EQ(result.out, "");
}

}  // namespace dsec
