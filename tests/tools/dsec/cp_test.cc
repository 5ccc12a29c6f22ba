#include "base/units.h"

#include "tests/tools/dsec/served_fixture.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using Copying = ServedTest;

TEST_F(Copying, FilesGoBothWays) {
  const std::string id = Create();
  const Path file = node_.scratch() / "a &b:%\xff";
  const std::string name = file.filename();
  const std::string bytes = ReadFile(tree() / "bin/busybox");
  WriteFile(file, bytes, 0750);
  for (const char* to : {":/new/name", ":/tmp", ":/made/"}) Dsec({"cp", file, id + to});
  EXPECT_EQ(Dsec(Exec(id, "stat -c %a /new/name /tmp/a* /made/a*")), "750\n750\n750");

  const Path back = node_.scratch() / "back";
  Dsec({"cp", id + ":/new/name", back / "other"});
  Dsec({"cp", id + ":tmp/" + name, back});
  EXPECT_THAT(ListDirectory(back), ElementsAre(name, "other"));
  EXPECT_TRUE(ReadFile(back / name) == bytes);

  Dsec({"cp", "-", id + ":/piped"}, "some\ntext");
  EXPECT_EQ(Dsec({"cp", id + ":/piped", "-"}), "some\ntext");
  ExpectRefusal(TryDsec({"cp", id + ":/absent", back / "other"}), 1, "/absent");
  ExpectRefusal(TryDsec({"cp", id + ":/dev/zero", back / "other"}), 1, "/dev/zero");
  ExpectRefusal(TryDsec({"cp", back / "absent", id + ":/new/name"}), 1, "absent");
  EXPECT_TRUE(ReadFile(back / "other") == bytes);
}

TEST_F(Copying, ADirectoryComesBackAsItWent) {
  const std::string id = Create();
  const Path source = node_.scratch() / "source";
  const Path deep = source / std::string(200, 'd') / "é\n\xff";
  MakeDirectories(deep);
  MakeDirectories(source / "empty", 0750);
  WriteFile(deep / "big", std::string(3 * kMiB + 1, 'x'));
  WriteFile(source / "none", "", 0600);
  WriteFile(source / "run", "1", 0755);
  create_hard_link(source / "run", deep / "hard");
  create_symlink(Path("../../run"), deep / "soft");
  const Path back = node_.scratch() / "back";
  Dsec({"cp", source, id + ":/work/copy"});
  Dsec({"cp", id + ":/work/copy", back});
  const auto describe = [&](const Path& top) {
    return node_.MustRun({"sh", "-c",
                          R"(cd "$0"; { find . -printf '%p %M %n %l\n';
                             find . -type f -printf '%p %Ts\n' -exec cksum {} +; } | sort)",
                          top});
  };
  EXPECT_EQ(describe(back), describe(source));
}

TEST_F(Copying, WhatASandboxPlantsStaysHarmless) {
  const std::string id = Create();
  Dsec(Exec(id, "mkdir /out; cd /out; ln -s /etc/passwd link; mkfifo pipe; touch s; chmod 4755 s"));
  const Path back = node_.scratch() / "back";
  EXPECT_THAT(TryDsec({"cp", id + ":/out", back}), FieldsAre(0, "", HasSubstr("left out link")));
  EXPECT_THAT(ListDirectory(back), ElementsAre("s"));
  EXPECT_EQ(node_.MustRun({"stat", "-c", "%a", back / "s"}), "755\n");
}

}  // namespace
}  // namespace dsec
