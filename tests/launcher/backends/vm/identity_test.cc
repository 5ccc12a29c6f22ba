// The record that says on which hardware a paused VM resumes.
#include <gmock/gmock.h>

#include "launcher/backends/vm/machine.h"

namespace dsec {
namespace {

TEST(VmIdentity, KeepsItsMachineAndAnOlderRecordGetsTheOneThatItRanOn) {
  const VmMachine::Identity identity{"name", {.cores = 3, .machine = "pc-q35-10.0"}, "host"};
  EXPECT_EQ(VmMachine::Identity::Decode(EncodeMachineRecord(identity)).hardware.machine,
            "pc-q35-10.0");
  Encoder fields;
  fields(identity.name, identity.hardware, identity.hostname);
  const auto older = VmMachine::Identity::Decode(ToHex(Header({"vm", "", 1}) + fields.Take()));
  EXPECT_EQ(older.hardware.machine, "pc-q35-6.2");
  EXPECT_EQ(older.hardware.cores, 3);
  EXPECT_EQ(older.hostname, "host");
}

}  // namespace
}  // namespace dsec
