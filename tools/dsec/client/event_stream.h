// Streams a command's output from a server.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tools/dsec/client/api.h"

namespace dsec {

// Follows the events of a command on a server, from its start to its end. If the connection breaks,
// it reconnects and resumes the output where it stopped.
class EventStream {
 public:
  struct Piece {
    bool is_error = false;  // Whether the bytes are from stderr.
    std::string bytes;
    uint64_t omitted = 0;  // How many bytes before these the server no longer has.
  };

  // Starts the command, or joins the one that has its key. `request` is a CommandRequest of
  // docs/openapi.yaml, and must have a key.
  EventStream(Api& api, const std::string& id, Json request);

  // The command's route.
  const std::string& route() const { return route_; }
  // Returns nothing once the command has ended. Only then are the three accessors below valid.
  std::optional<Piece> Next();

  int exit_code() const { return exit_code_; }
  // A message for the user about how the command ended, or empty.
  const std::string& message() const { return message_; }
  bool was_cut() const { return was_cut_; }

 private:
  Json NextEvent();
  std::string ReadLine();

  Api& api_;
  const std::string commands_route_;
  std::string request_;
  std::string route_;  // Empty until the command has started.
  std::unique_ptr<http::Response> response_;
  std::string unread_;
  uint64_t offsets_[2] = {};  // Of stdout and stderr.
  int exit_code_ = 0;
  std::string message_;
  bool was_cut_ = false;
};

}  // namespace dsec
