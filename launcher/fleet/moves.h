// Moves sandboxes between the nodes of a fleet.
#pragma once

#include "launcher/fleet/key_index.h"
#include "launcher/fleet/sandbox_locator.h"

namespace dsec {

// Moves paused sandboxes to other nodes. A sandbox travels as a layer in the store.
//
// A move is complete when the target node has written the sandbox's log to its disk, so only the
// target knows the outcome. Until the source learns the outcome, it keeps the sandbox and lets
// nothing use it. Safe for concurrent use.
class Moves {
 public:
  // `directory` is for temporary files. Its old contents are deleted.
  Moves(ApiContext& context, FleetView& view, Placer& placer, KeyIndex& keys,
        MovedInOrigins& moved_in, Path directory);

  // Starts a thread that resolves the moves that a crash or a broken connection left undecided.
  void Start();

  // Handles the API's move route, on the source node.
  void Send(Request& request);
  // The source calls these two on the target. Once Settle() has answered that a move did not
  // arrive, Receive() refuses that move.
  Json Receive(const Json& call);
  Json Settle(const Json& call);

 private:
  Cleanup MarkBusy(const std::string& move);
  void SendTo(Sandbox& sandbox, Peer& target);
  void TakeBack(Sandbox& sandbox);
  void BuildResult(Sandbox& sandbox, bool arrived, const std::string& reason);
  // Returns whether the sandbox arrived, or nothing if the target cannot say.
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
