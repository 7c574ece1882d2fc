// Runs a warp whose lanes may diverge. The group at the lowest instruction goes first, and groups merge when
// they meet, which reconverges them after an `if` or a loop.
#include "tests/simulator/ptx/warp.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "tests/simulator/ptx/fault.h"

namespace simulator {

Mask Warp::WhereTrue(Register predicate) const {
  const uint32_t* const values = Lanes<uint32_t>(predicate);
  Mask lanes = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) lanes |= (values[lane] & 1) << lane;
  return lanes;
}

void Warp::Place(Group group) {
  if (!group.lanes) return;
  for (Group& other : groups) {
    if (other.at != group.at) continue;
    other = {group.at, group.lanes | other.lanes, group.waits && other.waits};
    return;
  }
  groups.push_back(group);
}

// Those of `lanes` whose member mask has only lanes that have arrived or exited.
Mask Warp::Ready(const Instruction& instruction, Mask lanes, Mask arrived) const {
  if (instruction.members == kNoRegister) return alive & ~arrived ? 0 : lanes;
  const Mask* const members = Lanes<Mask>(instruction.members);
  Mask ready = 0, named = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    ready |= Mask{(members[lane] & alive & ~arrived) == 0} << lane;
    named |= members[lane] & 1u << lane;
  }
  if (lanes & ~named) Fail("a lane is missing from its own member mask");
  return ready & lanes;
}

// Runs until the group splits, waits, exits, or reaches `limit`, where another group is.
void Warp::RunGroup(Group group, int limit) {
  const Instruction* const code = block->program.code.data();
  const Mask lanes = group.lanes;
  for (int next = group.at;;) {
    if (next >= limit) return Place({next, lanes});
    const Instruction& instruction = code[at = next++];
    Mask active = lanes;
    if (instruction.guard != kNoRegister) {
      active &= instruction.guard_negated ? ~WhereTrue(instruction.guard) : WhereTrue(instruction.guard);
      if (!active) continue;
    }
    if (instruction.control == Control::kNone) [[likely]] {
      instruction.run(instruction, *this, active);
      continue;
    }
    Mask passing = lanes & ~active;
    if (instruction.control == Control::kBranch) {
      if (!passing) {
        next = instruction.immediate;
        continue;
      }
      Place({instruction.immediate, active});
    } else if (instruction.control == Control::kExit) {
      alive &= ~active;
    } else {
      const Mask ready =
          instruction.control == Control::kBlockBarrier ? 0 : Ready(instruction, active, active);
      if (ready && instruction.control == Control::kWarpBarrier) block->races.WarpBarrier(index);
      if (ready && instruction.control == Control::kCollective) instruction.run(instruction, *this, ready);
      if (ready == active) continue;
      Place({at, active & ~ready, /*waits=*/true});
      passing |= ready;
    }
    return Place({next, passing});
  }
}

// For when no group can run: the lanes that some wait for may have exited, or be at another __syncwarp.
bool Warp::ReleaseWaitingLanes() {
  const std::vector<Instruction>& code = block->program.code;
  Mask at_warp_barriers = 0;
  for (const Group& group : groups) {
    if (code[group.at].control == Control::kWarpBarrier) at_warp_barriers |= group.lanes;
  }
  bool released = false, stuck = false;
  for (const Group& group : std::exchange(groups, {})) {
    const Instruction& instruction = code[group.at];
    Mask ready = 0;
    if (instruction.control != Control::kBlockBarrier) {
      at = group.at;
      stuck = true;
      const bool is_barrier = instruction.control == Control::kWarpBarrier;
      ready = Ready(instruction, group.lanes, is_barrier ? at_warp_barriers : group.lanes);
      if (ready) is_barrier ? block->races.WarpBarrier(index) : instruction.run(instruction, *this, ready);
    }
    Place({group.at + 1, ready});
    Place({group.at, group.lanes & ~ready, /*waits=*/true});
    released |= ready != 0;
  }
  if (stuck && !released) Fail("deadlock: lanes wait for members of their warp that never arrive");
  return released;
}

void Warp::Run() {
  while (alive) {
    const auto first = std::ranges::min_element(groups, {}, [](Group g) { return g.waits ? INT_MAX : g.at; });
    if (first->waits) {
      if (ReleaseWaitingLanes()) continue;
      return;
    }
    const Group group = *first;
    groups.erase(first);
    int limit = INT_MAX;
    for (const Group& other : groups) {
      if (other.at > group.at) limit = std::min(limit, other.at);
    }
    RunGroup(group, limit);
  }
}

}  // namespace simulator
