#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tools/dsec/client/api.h"

namespace dsec {

// A command on a server, from its start to its end. A connection that breaks is replaced, and the
// output goes on from where it was.
class EventStream {
 public:
  struct Piece {
    bool is_error = false;  // Whether it is of stderr.
    std::string bytes;
    uint64_t omitted = 0;  // How many bytes before these the server no longer has.
  };

  // Starts the command, or joins the one with its key. `request` is a CommandRequest with a key.
  EventStream(Api& api, const std::string& id, Json request);

  // The command's route.
  const std::string& route() const { return route_; }
  // Returns nothing once the command has ended, and then the three below hold.
  std::optional<Piece> Next();

  int exit_code() const { return exit_code_; }
  // What the user should hear about its end, if anything.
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
