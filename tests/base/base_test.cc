#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <thread>

#include "base/files.h"
#include "base/process.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "tests/support/errors.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using namespace std::literals;
using testing::ElementsAre;

TEST(Units, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(ParseSize("4096"), 4096);
  EXPECT_EQ(ParseSize("64M"), 64 * kMiB);
  EXPECT_EQ(ParseSize(" 1.5 GiB "), 1536 * kMiB);
  EXPECT_EQ(ParseDuration("30"), 30s);
  EXPECT_EQ(ParseDuration("250ms"), 250ms);
  EXPECT_EQ(ParseDuration("7d"), 168h);
  for (const char* bad : {"", "-1", "M", "1,5", "1e3", "nan", "5 x", "99999999999999999999"}) {
    EXPECT_FAILS(kUsage, "not a size", ParseSize(bad)) << bad;
    EXPECT_FAILS(kUsage, "not a duration", ParseDuration(bad)) << bad;
    EXPECT_FAILS(kUsage, "not a whole number", ParseCount(bad, 0, 9)) << bad;
  }
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(UINT64_MAX), "16.0 EiB");
  EXPECT_EQ(FormatTime(86401), "1970-01-02T00:00:01Z");
}

TEST(Text, BytesBecomeOnePrintableLine) {
  EXPECT_EQ(Printable("é\n\x1B\xFF\xC3"), "é\\x0a\\x1b\\xff\\xc3");
  for (const char* bad : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"}) {
    EXPECT_FALSE(IsUtf8(bad)) << Printable(bad);
  }
  EXPECT_EQ(FromHex(ToHex("\0\xFF"sv)), "\0\xFF"sv);
  EXPECT_EQ(FromHex("FF"), std::nullopt);
  EXPECT_THAT(Split(",a,", ','), ElementsAre("", "a", ""));
}

TEST(Text, FilesReadAlikeFromAnyEditor) {
  for (const auto saved : {"x\r\n"sv, "x\r"sv, "\xEF\xBB\xBFx\n"sv}) {
    EXPECT_EQ(DecodeTextFile(saved), "x\n");
  }
  const TemporaryDirectory directory;
  const Path file = directory.path() / "wide";
  for (const auto utf16 : {"\xFF\xFEx\0\r\0\n\0"sv, "\xFE\xFF\0x\0\n"sv, "x\0\n\0"sv}) {
    WriteFile(file, utf16);
    EXPECT_FAILS(kFailed, "save it as UTF-8", ReadTextFile(file));
    EXPECT_FAILS(kFailed, file.native(), ReadTextFile(file));
  }
}

TEST(Files, ErrorsNameTheFileAndTheRemedy) {
  const TemporaryDirectory directory;
  const Path file = directory.path() / "f";
  EXPECT_FAILS(kNotFound, file, ReadFile(file));
  ReplaceFile(file, "old");
  ReplaceFile(file, "new");
  EXPECT_EQ(ReadFile(file, 3), "new");
  EXPECT_THAT(ListDirectory(directory.path()), ElementsAre("f"));
  EXPECT_FAILS(kFailed, "limit", ReadFile(file, 2));
  EXPECT_FAILS(kFailed, "free some space", WriteFile("/dev/full", "x"));
}

TEST(Files, RemoveTreeTakesAnyDepthAndFollowsNoLink) {
  const TemporaryDirectory directory;
  const Path tree = directory.path() / "tree";
  MakeDirectories(tree);
  MakeDirectories(directory.path() / "kept/inner");
  std::filesystem::create_symlink("../kept", tree / "link");
  Fd level = Open(tree, O_PATH);
  for (int depth = 0; depth < 2100; ++depth) {
    ASSERT_EQ(mkdirat(level.get(), "d", 0700), 0);
    level = OpenAt(level.get(), "d", O_PATH);
  }
  RemoveTree(tree);
  EXPECT_THAT(ListDirectory(directory.path()), ElementsAre("kept"));
  EXPECT_THAT(ListDirectory(directory.path() / "kept"), ElementsAre("inner"));
}

TEST(Processes, GetTheirWordsUntouchedAndReportHowTheyEnd) {
  const CommandResult result = RunCommand({"sh", "-c", R"(cat; echo "$0$V" >&2; exit 3)", "$x *"},
                                          {.variables = {{"V", "v"}}}, "in");
  EXPECT_EQ(std::tie(result.status, result.out, result.err), std::tuple(3, "in", "$x *v\n"));
  Process sleeper = Process::Spawn({"sleep", "100"});
  sleeper.Signal(SIGTERM);
  EXPECT_EQ(sleeper.Wait(), 128 + SIGTERM);
  const pid_t dropped = Process::Spawn({"sleep", "100"}).pid();
  EXPECT_EQ(kill(dropped, 0), -1);
  EXPECT_FAILS(kNotFound, "cannot run", Process::Spawn({"/nonexistent"}));
}

TEST(Sockets, CarryLargeMessagesAndDescriptorsAtLongPaths) {
  const TemporaryDirectory directory;
  const Path path = directory.path() / std::string(200, 'd') / "socket";
  MakeDirectories(path.parent_path());
  EXPECT_FALSE(ConnectTo(path));
  const Fd listener = ListenAt(path);
  EXPECT_TRUE(ConnectTo(path));

  std::pair<Fd, Fd> ends = MakeSocketPair();
  const Pipe pipe = MakePipe();
  const std::string bytes(3 * kMiB, 'x');
  std::jthread sender([&] { SendMessage(ends.first.get(), bytes, {pipe.write_end.get()}); });
  const std::optional<Message> message = ReceiveMessage(ends.second.get());
  sender.join();
  EXPECT_TRUE(message->bytes == bytes);
  WriteAll(message->descriptors.at(0).get(), "y", "the pipe");
  char letter = 0;
  ReadUpTo(pipe.read_end.get(), {&letter, 1}, "the pipe");
  EXPECT_EQ(letter, 'y');
  ends.first.Reset();
  EXPECT_FALSE(ReceiveMessage(ends.second.get()));
  EXPECT_FAILS(kUnavailable, "went away", SendMessage(ends.second.get(), "x"));
}

TEST(Threads, MostOfAPoolEndsAfterABurst) {
  constexpr ptrdiff_t kBurst = 200;
  std::latch all_running(kBurst);
  ThreadPool pool(kBurst);
  for (ptrdiff_t i = 0; i < kBurst; ++i) pool.Run([&] { all_running.arrive_and_wait(); });
  pool.AwaitIdle();
  EXPECT_TRUE(Eventually([] { return ListDirectory("/proc/self/task").size() < kBurst / 2; }));
}

TEST(Threads, APoolFinishesTasksThatItsTasksAdd) {
  std::atomic<int> done = 0;
  {
    ThreadPool pool(4);
    for (int i = 0; i < 200; ++i) pool.Run([&] { pool.Run([&] { ++done; }); });
  }
  EXPECT_EQ(done, 200);
}

TEST(Threads, WorkGetsDoneWhenNoMoreCanStart) {
  ThreadPool pool(8);
  pool.Run([] {});
  pthread_attr_t usual;
  pthread_attr_t impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  EXPECT_THROW(std::jthread([] {}), std::system_error);

  std::atomic<int> done = 0;
  for (int i = 0; i < 100; ++i) pool.Run([&] { ++done; });
  ParallelFor(100, 8, [&](size_t /*index*/) { ++done; });
  pool.AwaitIdle();
  pthread_setattr_default_np(&usual);
  EXPECT_EQ(done, 200);
}

TEST(Threads, ParallelForThrowsTheErrorOfTheLowestIndex) {
  std::vector<int> calls(100);
  EXPECT_FAILS(kFailed, "<40>", ParallelFor(calls.size(), 4, [&](size_t i) {
                 ++calls[i];
                 if (i >= 40) Fail("<{}>", i);
               }));
  EXPECT_THAT(std::vector(calls.begin(), calls.begin() + 41), testing::Each(1));
  EXPECT_EQ(calls.back(), 0);
}

}  // namespace
}  // namespace dsec
