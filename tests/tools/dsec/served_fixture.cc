#include "tests/tools/dsec/served_fixture.h"

#include <csignal>

#include "base/text.h"

namespace dsec {

void ServedTest::SetUp() {
  SandboxTest::SetUp();
  if (!IsSkipped()) StartServer();
}

void ServedTest::TearDown() {
  if (server_.pid() < 0) return;
  const std::string ids = TryDsec({"ps", "-q"}).out;
  for (const std::string_view id : Split(ids, '\n')) {
    if (!id.empty()) TryDsec({"rm", std::string(id)});
  }
  server_.Signal(SIGTERM);
  server_.Wait();
}

void ServedTest::StartServer() {
  server_ = Process();
  server_ = Begin({"serve", "--listen", "127.0.0.1:0"}, "\n").dsec;
}

std::string ServedTest::ServerFile(const char* name) const {
  return std::string(Trim(ReadFile(node_.root() / "server" / name)));
}

std::string ServedTest::Dsec(Words words, std::string_view input) const {
  words.insert(words.begin(), "dsec");
  std::string output = node_.MustRun(words, input);
  if (output.ends_with('\n')) output.pop_back();
  return output;
}

CommandResult ServedTest::TryDsec(Words words, std::string_view input) const {
  words.insert(words.begin(), "dsec");
  return node_.Run(words, input);
}

ServedTest::Running ServedTest::Begin(Words words, std::string_view marker) {
  words.insert(words.begin(), "dsec");
  Pipe output = MakePipe();
  Process dsec = node_.Spawn(words, {.descriptors = {{1, output.write_end.get()}}});
  output.write_end.Reset();
  ReadThrough(output.read_end.get(), marker);
  return {std::move(dsec), std::move(output.read_end)};
}

std::string ServedTest::Create(Words flags) {
  flags.insert(flags.begin(), "create");
  flags.push_back(Image());
  return Dsec(flags);
}

Words ServedTest::Exec(const std::string& id, const std::string& script, Words flags) {
  flags.insert(flags.begin(), "exec");
  flags.insert(flags.end(), {id, "--", "sh", "-c", script});
  return flags;
}

}  // namespace dsec
