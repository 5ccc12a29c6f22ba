#include "tools/dsec/subcommands.h"

int main(int argc, char** argv) {
  return dsec::RunProgram("dsec", "Runs commands in sandboxes whose layers load on demand.", argc,
                          argv, [](dsec::Command program) {
                            dsec::AddRun(program);
                            dsec::AddProfile(program);
                            dsec::AddServe(program);
                            dsec::AddDoctor(program);
                            dsec::AddConfig(program);
                          });
}
