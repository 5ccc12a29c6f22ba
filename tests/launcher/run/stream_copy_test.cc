#include "launcher/run/stream_copy.h"

#include <gmock/gmock.h>
#include <poll.h>

#include <random>

#include "base/error.h"

namespace dsec {
namespace {

void NeverHangsUp() { ADD_FAILURE() << "only a terminal is hung up"; }

TEST(StreamCopy, CarriesEveryByteThroughDescriptorsThatDoNotBlock) {
  std::string sent(3'000'000, '\0');
  std::mt19937 random(1);
  for (char& byte : sent) byte = static_cast<char>(random());
  Pipe first = MakePipe();
  Pipe middle = MakePipe();
  Pipe last = MakePipe();
  fcntl(first.read_end.get(), F_SETFL, O_NONBLOCK);
  fcntl(last.write_end.get(), F_SETFL, O_NONBLOCK);

  const auto input = StreamCopy::Input(first.read_end.get(), std::move(middle.write_end));
  const auto output =
      StreamCopy::Output(std::move(middle.read_end), last.write_end.get(), NeverHangsUp);
  const std::jthread writer([&] {
    WriteAll(first.write_end.get(), sent, "a pipe");
    first.write_end.Reset();
    output->Finish();
    last.write_end.Reset();
  });
  EXPECT_TRUE(ReadToEnd(last.read_end.get(), "a pipe") == sent);
}

TEST(StreamCopy, InputThatNobodyReadsCanBeAbandoned) {
  const Fd endless = Open("/dev/zero", O_RDONLY);
  Pipe unread = MakePipe();
  auto input = StreamCopy::Input(endless.get(), std::move(unread.write_end));
  pollfd arrival{.fd = unread.read_end.get(), .events = POLLIN};
  ASSERT_EQ(poll(&arrival, 1, -1), 1);
  input.reset();
  EXPECT_THAT(ReadToEnd(unread.read_end.get(), "a pipe"), testing::Not(testing::IsEmpty()));
}

TEST(StreamCopy, LostOutputIsAnErrorUnlessItsReaderLeft) {
  const auto copy_to = [](int target) {
    Pipe source = MakePipe();
    WriteAll(source.write_end.get(), "x", "a pipe");
    StreamCopy::Output(std::move(source.read_end), target, NeverHangsUp)->Finish();
  };
  const Fd without_reader = MakePipe().write_end;
  EXPECT_NO_THROW(copy_to(without_reader.get()));
  EXPECT_THROW(copy_to(Open("/dev/full", O_WRONLY).get()), Error);
}

}  // namespace
}  // namespace dsec
