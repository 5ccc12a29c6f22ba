#include "launcher/container/one_shot_container.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/socket.h"
#include "launcher/container/init.h"
#include "launcher/container/protocol.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

// Opens /dev/null on each standard descriptor that is closed, so that no other file takes its
// number and is mistaken for it.
void ReserveStandardStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) Check(open("/dev/null", O_RDWR), "cannot open /dev/null");
  }
}

}  // namespace

OneShotContainer::OneShotContainer() {
  if (geteuid() != 0) Fail("sandboxes need root; run this with sudo");
  ReserveStandardStreams();
  // Its end sends no SIGCHLD, so its status is kept even if our parent left that signal ignored.
  std::tie(bare_, init_) = StartContainerInit(RunInit);
}

CommandStreams OneShotContainer::Prepare(const std::function<void(const Path&)>& attach_root,
                                         const ProcessSpec& process,
                                         const SystemSettings& settings) {
  bare_.AttachRoot(attach_root, ViewOfOwnCgroup());
  Tell(bare_.control.get(), InitMessage::kPrepare,
       EncodeFields(settings.Named()) + EncodeFields(process));
  bare_.staging_namespace.Reset();

  std::vector<Fd> ends = bare_.AwaitReady().descriptors;
  CommandStreams streams{.output = std::move(ends.at(0))};
  if (process.streams == StreamLayout::kSeparate) streams.errors = std::move(ends.at(1));
  if (process.has_input) streams.input = std::move(ends.back());
  return streams;
}

void OneShotContainer::Start() { Tell(bare_.control.get(), InitMessage::kStart); }

void OneShotContainer::Signal(int signal, bool whole_group) const {
  // A message this short is sent whole, so threads cannot interleave theirs.
  Tell(bare_.control.get(), whole_group ? InitMessage::kSignalGroup : InitMessage::kSignal,
       std::string(1, static_cast<char>(signal)));
}

// When pid 1 dies, the kernel kills the rest of its namespace.
void OneShotContainer::Kill() const { init_.Signal(SIGKILL); }

Outcome OneShotContainer::Wait() {
  Outcome outcome{init_.Wait()};
  const std::optional<Message> last_words = ReceiveMessage(bare_.control.get());
  if (Is(last_words, InitMessage::kFailure)) outcome.explanation = last_words->bytes.substr(1);
  return outcome;
}

}  // namespace dsec
