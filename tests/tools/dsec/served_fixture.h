// Runs the real `dsec` against a real server.
#pragma once

#include "tests/launcher/sandbox_fixture.h"

namespace dsec {

class ServedTest : public SandboxTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Returns once it is ready. One that runs already is killed first.
  void StartServer();
  std::string ServerFile(const char* name) const;

  // These take what follows "dsec". The first must succeed, and its output loses its last newline.
  std::string Dsec(Words words, std::string_view input = {}) const;
  CommandResult TryDsec(Words words, std::string_view input = {}) const;
  // Returns once the command has printed a line that ends with `marker`.
  Running Begin(Words words, std::string_view marker = "ready\n");

  std::string Create(Words flags = {});
  static Words Exec(const std::string& id, const std::string& script, Words flags = {});

  Process server_;
};

}  // namespace dsec
