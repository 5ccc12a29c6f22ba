#include "tools/mkdsec-layer/commands.h"

int main(int argc, char** argv) {
  return dsec::RunProgram("mkdsec-layer", "Builds, composes and examines layers", argc, argv,
                          [](dsec::Command program) {
                            dsec::AddBuild(program);
                            dsec::AddImport(program);
                            dsec::AddCompose(program);
                            dsec::AddReplace(program);
                            dsec::AddUsers(program);
                            dsec::AddResolve(program);
                            dsec::AddList(program);
                            dsec::AddInspect(program);
                            dsec::AddTag(program);
                            dsec::AddLs(program);
                            dsec::AddCat(program);
                            dsec::AddDiff(program);
                            dsec::AddExport(program);
                            dsec::AddDu(program);
                            dsec::AddRm(program);
                            dsec::AddPin(program);
                            dsec::AddGc(program);
                            dsec::AddVerify(program);
                            dsec::AddInPrivateNetwork(program);
                          });
}
