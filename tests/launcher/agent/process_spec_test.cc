#include "launcher/agent/process_spec.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "launcher/container/protocol.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

const ProcessDefaults kDefaults = {
    .variables = {{"A", "image"}, {"PATH", "/bin"}},
    .path_additions = {"/one", "/two"},
    .directory = "app",
    .user = "ann",
    .entrypoint = {{"env", "-i"}},
    .command = {{"date"}},
};

ProcessSpec Resolve(const ProcessOptions& options, const ProcessDefaults& defaults) {
  return ResolveProcess(options, defaults, StreamLayout::kSeparate, false);
}

TEST(ProcessSpec, DefaultsFillWhatIsUnset) {
  const ProcessSpec spec = Resolve({}, kDefaults);
  EXPECT_THAT(spec.arguments, ElementsAre("env", "-i", "date"));
  EXPECT_THAT(spec.variables, ElementsAre(Pair("A", "image"), Pair("PATH", "/bin:/one:/two")));
  EXPECT_EQ(spec.directory, "/app");
  EXPECT_EQ(spec.user, "ann");
}

TEST(ProcessSpec, OptionsWinAndReplaceTheEntrypoint) {
  const ProcessSpec spec = Resolve({{"ls"}, {{"A", ""}, {"PATH", "/x"}}, "/tmp", "0"}, kDefaults);
  EXPECT_THAT(spec.arguments, ElementsAre("ls"));
  EXPECT_THAT(spec.variables, ElementsAre(Pair("A", ""), Pair("PATH", "/x")));
  EXPECT_EQ(spec.directory, "/tmp");
  EXPECT_EQ(spec.user, "0");
}

TEST(ProcessSpec, AdditionsNeverPutTheWorkingDirectoryOnPath) {
  EXPECT_EQ(Resolve({.arguments = {"a"}},
                    {.variables = {{"PATH", "/own"}}, .path_additions = {"/2:", "/3", "/1:"}})
                .variables["PATH"],
            "/1:/2:/own:/3");
  const ProcessDefaults defaults = {.variables = {{"PATH", ""}}, .path_additions = {"/one"}};
  EXPECT_EQ(Resolve({{"ls"}}, defaults).variables["PATH"], "/one");
}

TEST(ProcessSpec, RefusesWhatCannotRun) {
  EXPECT_THAT([] { Resolve({}, {}); }, ThrowsMessage<Error>(HasSubstr("no command")));
  const ProcessDefaults defaults = {.variables = {{"A", std::string("a\0b", 3)}}};
  EXPECT_THAT([&] { Resolve({{"ls"}}, defaults); }, ThrowsMessage<Error>(HasSubstr("NUL")));
}

TEST(ProcessSpec, ReachesInitUnchanged) {
  const ProcessSpec sent = {
      {"", "a b\n\xff", ""}, {{"A", "="}, {"Z", ""}}, "/", "", StreamLayout::kTerminal, true};
  EXPECT_THAT(DecodeFields<ProcessSpec>(EncodeFields(sent), "process"),
              FieldsAre(sent.arguments, sent.variables, "/", "", StreamLayout::kTerminal, true));
}

}  // namespace
}  // namespace dsec
