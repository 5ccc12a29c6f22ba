#include "benchmarks/commands.h"

int main(int argc, char** argv) {
  return dsec::RunProgram("dsec-bench", "Measures how fast sandboxes start", argc, argv,
                          [](dsec::Command program) {
                            dsec::DefineCompare(program);
                            dsec::DefineReference(program);
                            dsec::DefineEngines(program);
                            dsec::DefineTasks(program);
                            dsec::DefineSoak(program);
                            dsec::DefineCheckStore(program);
                            dsec::DefineServe(program);
                          });
}
