// Instructions by which a warp's lanes exchange registers: shuffles, votes, matches and reductions.
#include <algorithm>

#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

constexpr uint32_t kUndefined = 0xfff7fff7;  // what a shuffle reads from an inactive lane

struct Outcome {
  uint32_t value;
  bool predicate = false;
};

// `Function` gives a lane's outcome from its peers, which are its active members.
template <typename Function>
Handler Collective(Function) {
  return [](const Instruction& instruction, Warp& warp, Mask active) {
    const Mask* const members = warp.Lanes<Mask>(instruction.members);
    Outcome outcomes[kWarpSize];
    ForLanes(active,
             [&](int lane) { outcomes[lane] = Function{}(instruction, warp, lane, members[lane] & active); });
    ForLanes(active, [&](int lane) {
      warp.Lanes<uint32_t>(instruction.out[0])[lane] = outcomes[lane].value;
      warp.Lanes<uint32_t>(instruction.out[1])[lane] = outcomes[lane].predicate;
    });
  };
}

enum class Shuffle { kUp, kDown, kButterfly, kIndex };

template <Shuffle kMode>
Handler Shuffled() {
  return Collective([](const Instruction& instruction, const Warp& warp, int lane, Mask peers) {
    const int b = warp.Lanes<uint32_t>(instruction.in[1])[lane] & 31,
              c = warp.Lanes<uint32_t>(instruction.in[2])[lane];
    const int segment_bits = c >> 8 & 31, segment = lane & segment_bits,
              bound = segment | (c & 31 & ~segment_bits);
    int source = segment | (b & ~segment_bits);
    if (kMode == Shuffle::kUp) source = lane - b;
    if (kMode == Shuffle::kDown) source = lane + b;
    if (kMode == Shuffle::kButterfly) source = lane ^ b;
    const bool in_range = kMode == Shuffle::kUp ? source >= bound : source <= bound;
    if (!in_range) source = lane;
    return Outcome{peers >> source & 1 ? warp.Lanes<uint32_t>(instruction.in[0])[source] : kUndefined,
                   in_range};
  });
}

Handler TakeShuffle(Decoder& d) {
  if (d.Take("up")) return Shuffled<Shuffle::kUp>();
  if (d.Take("down")) return Shuffled<Shuffle::kDown>();
  if (d.Take("bfly")) return Shuffled<Shuffle::kButterfly>();
  return d.Take("idx") ? Shuffled<Shuffle::kIndex>() : nullptr;
}

template <typename Tally>
Handler Vote(Tally) {
  return [](const Instruction& instruction, Warp& warp, Mask active) {
    const Mask yes = warp.WhereTrue(instruction.in[0]);
    ForLanes(active, [&](int lane) {
      const Mask peers = warp.Lanes<Mask>(instruction.members)[lane] & active;
      warp.Lanes<uint32_t>(instruction.out[0])[lane] = Tally{}(yes & peers, peers);
    });
  };
}

Handler TakeVote(Decoder& d) {
  if (d.Take("ballot")) return Vote([](Mask yes, Mask) { return yes; });
  if (d.Take("any")) return Vote([](Mask yes, Mask) { return yes != 0; });
  if (d.Take("all")) return Vote([](Mask yes, Mask peers) { return yes == peers; });
  return d.Take("uni") ? Vote([](Mask yes, Mask peers) { return yes == peers || yes == 0; }) : nullptr;
}

template <typename T, bool kAll>
Handler Match() {
  return Collective([](const Instruction& instruction, const Warp& warp, int lane, Mask peers) {
    const T* const values = warp.Lanes<T>(instruction.in[0]);
    Mask same = 0;
    for (uint32_t other = 0; other < kWarpSize; ++other) same |= Mask{values[other] == values[lane]} << other;
    same &= peers;
    return Outcome{kAll && same != peers ? 0 : same, same == peers};
  });
}

template <typename T>
Handler TakeMatch(Decoder& d) {
  if (d.Take("any")) return Match<T, false>();
  return d.Take("all") ? Match<T, true>() : nullptr;
}

template <typename T, typename Combine>
Handler Reduce(Combine) {
  return Collective([](const Instruction& instruction, const Warp& warp, int lane, Mask peers) {
    const uint32_t* const values = warp.Lanes<uint32_t>(instruction.in[0]);
    T total = values[lane];
    ForLanes(peers & ~(1u << lane), [&](int other) { total = Combine{}(total, T(values[other])); });
    return Outcome{uint32_t(total)};
  });
}

template <typename T>
Handler TakeReduction(Decoder& d) {
  if (d.Take("add")) return Reduce<T>(std::plus{});
  if (d.Take("min")) return Reduce<T>([](T a, T b) { return std::min(a, b); });
  if (d.Take("max")) return Reduce<T>([](T a, T b) { return std::max(a, b); });
  if (d.Take("and")) return Reduce<T>(std::bit_and{});
  if (d.Take("or")) return Reduce<T>(std::bit_or{});
  return d.Take("xor") ? Reduce<T>(std::bit_xor{}) : nullptr;
}

void ActiveMask(const Instruction& instruction, Warp& warp, Mask active) {
  ForLanes(active, [&](int lane) { warp.Lanes<Mask>(instruction.out[0])[lane] = active; });
}

}  // namespace

bool DecodeCollective(Decoder& d) {
  const Text opcode = d.Opcode();
  if (opcode == "activemask") {
    d.Emit({.run = ActiveMask, .out = {d.Destination(d.At(0), 4)}});
    return d.Take("b32");
  }
  if (!d.Take("sync")) return false;
  const Text type = d.TakeType();
  Instruction instruction{.control = Control::kCollective};
  if (opcode == "shfl") instruction.run = TakeShuffle(d);
  if (opcode == "vote") instruction.run = TakeVote(d);
  if (opcode == "match") instruction.run = type == "b64" ? TakeMatch<uint64_t>(d) : TakeMatch<uint32_t>(d);
  if (opcode == "redux" && type != "f32") {
    instruction.run = type == "s32" ? TakeReduction<int32_t>(d) : TakeReduction<uint32_t>(d);
  }
  if (!instruction.run) return false;

  const int last = d.Operands().size() - 1;
  for (int i = 1; i < last; ++i) instruction.in[i - 1] = d.Source(d.At(i), BytesOf(type));
  instruction.members = d.Source(d.At(last), 4);
  const std::vector<Value> results = d.All(0);
  instruction.out[0] = d.Destination(results[0], 4);
  instruction.out[1] = d.Destination(results.size() > 1 ? results[1] : d.Temporary(4), 4);
  d.Emit(instruction);
  return true;
}

}  // namespace simulator
