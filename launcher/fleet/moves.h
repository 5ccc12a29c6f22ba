#pragma once

#include "launcher/fleet/key_index.h"
#include "launcher/fleet/sandbox_locator.h"

namespace dsec {

// Takes paused sandboxes to other nodes, as a layer in the store. The target decides each move: it
// has happened once the sandbox's log is on the target's shelf. Until the source knows which way it
// went, it keeps the sandbox and lets nothing touch it. Safe for concurrent use.
class Moves {
 public:
  // `directory` is for its own use.
  Moves(ApiContext& context, FleetView& view, Placer& placer, KeyIndex& keys,
        MovedInOrigins& moved_in, Path directory);

  // Starts settling the moves that a crash or a cut has left open.
  void Start();

  // The API's route, on the source.
  void Send(Request& request);
  // The target's routes. After Settle() has said no, that move never arrives.
  Json Receive(const Json& call);
  Json Settle(const Json& call);

 private:
  Cleanup MarkBusy(const std::string& move);
  void SendTo(Sandbox& sandbox, Peer& target);
  void TakeBack(Sandbox& sandbox);
  void Conclude(Sandbox& sandbox, bool arrived, const std::string& reason);
  // Returns whether it arrived, if the target can say.
  std::optional<bool> AskTarget(const Sandbox& sandbox);
  void SettleOpenMoves();

  ApiContext& context_;
  FleetView& view_;
  Placer& placer_;
  KeyIndex& keys_;
  MovedInOrigins& moved_in_;
  const Path directory_;

  std::mutex mutex_;  // Guards the two below.
  std::set<std::string> busy_;
  std::set<std::string> refused_;
  std::jthread settler_;
};

}  // namespace dsec
