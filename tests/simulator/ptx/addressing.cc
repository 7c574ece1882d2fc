#include "tests/simulator/ptx/addressing.h"

#include <algorithm>

namespace simulator {
namespace {

// Threads run one at a time, so one that spins on a later one would never finish.
constexpr int64_t kMaxPolls = int64_t{1} << 24;

// The mask of the lanes for which predicate(lane) is true, without branches.
template <typename Predicate>
Mask Where(Predicate predicate) {
  uint64_t lanes = 0;
  for (uint64_t lane = 0; lane < kWarpSize; ++lane) lanes |= uint64_t{predicate(lane)} << lane;
  return lanes;
}

}  // namespace

Space TakeSpace(Decoder& d) {
  if (d.Take("global") || d.Take("const")) return Space::kGlobal;
  if (d.Take("shared") || d.Take("shared::cta")) return Space::kShared;
  if (d.Take("param") || d.Take("param::entry")) return Space::kParam;
  return d.Take("local") ? Space::kLocal : Space::kGeneric;
}

Instruction TakeAccess(Decoder& d, int operand) {
  const Term& address = d.Operands().at(operand).at(0);
  Instruction access{.immediate = int(address.number), .space = TakeSpace(d)};
  if (access.immediate != address.number) Fail("the offset is too large");
  access.in[0] = d.Source(d.Resolve({address.name}), access.space == Space::kShared ? 4 : 8);
  access.atomic = !d.TakeAny({"volatile", "relaxed", "acquire", "release", "acq_rel"}).empty();
  d.TakeAny({"cta", "gpu", "sys"});
  return access;
}

Locations::Locations(const Instruction& instruction, Warp& warp, Mask active, bool writes)
    : instruction_(instruction), warp_(warp), bytes_(instruction.bytes * instruction.count) {
  const int64_t offset = instruction.immediate;
  if (instruction.space == Space::kShared) {
    const uint32_t* const base = warp.Lanes<uint32_t>(instruction.in[0]);
    for (int lane = 0; lane < kWarpSize; ++lane) addresses_[lane] = uint32_t(base[lane] + offset);
  } else {
    const uint64_t* const base = warp.Lanes<uint64_t>(instruction.in[0]);
    for (int lane = 0; lane < kWarpSize; ++lane) addresses_[lane] = base[lane] + offset;
  }
  if (active & Where([&](uint64_t lane) { return (addresses_[lane] & (bytes_ - 1)) != 0; })) {
    Fail("misaligned access of ", bytes_, " bytes");
  }
  if (instruction.atomic && ++warp.block->polls > kMaxPolls) Fail("deadlock: a thread spins on memory");
  if (instruction.space != Space::kGeneric) {
    Locate(instruction.space, active, writes);
    return;
  }
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParam}) {
    const Mask lanes =
        active & Where([&](uint64_t lane) { return addresses_[lane] >> kWindowShift == uint64_t(space); });
    if (!lanes) continue;
    ForLanes(lanes, [&](int lane) { addresses_[lane] -= WindowOf(space); });
    Locate(space, lanes, writes);
    active &= ~lanes;
  }
  LocateGlobal(active, writes);
}

void Locations::Locate(Space space, Mask lanes, bool writes) {
  if (space == Space::kGlobal) return LocateGlobal(lanes, writes);
  const Block& block = *warp_.block;
  const Program& program = block.program;
  const auto within = [&](uint64_t begin, uint64_t size) -> Mask {
    if (size < uint64_t(bytes_)) return 0;
    return Where([&](uint64_t lane) { return addresses_[lane] - begin <= size - bytes_; });
  };
  Mask stray = lanes;
  if (space == Space::kShared) {
    in_shared_ = lanes;
    stray &= ~within(0, program.shared_bytes);
    if (stray) stray &= ~within(kDynamicSharedBase, block.shape.dynamic_shared_bytes);
    ForLanes(lanes, [&](int lane) { data_[lane] = block.shared + addresses_[lane]; });
  } else if (space == Space::kLocal) {
    stray &= ~within(0, program.local_bytes);
    ForLanes(lanes,
             [&](int lane) { data_[lane] = warp_.local + lane * program.local_bytes + addresses_[lane]; });
  } else {
    if (!writes) stray &= ~within(0, program.parameter_bytes);
    ForLanes(lanes, [&](int lane) { data_[lane] = block.parameters + addresses_[lane]; });
  }
  if (stray) {
    const int lane = std::countr_zero(stray);
    Fail(space == Space::kShared  ? "shared"
         : space == Space::kLocal ? "local"
                                  : "parameter",
         " access out of bounds: thread ", warp_.Thread(lane), ", address ", addresses_[lane]);
  }
}

void Locations::LocateGlobal(Mask lanes, bool writes) {
  in_global_ = lanes;
  Region region;
  ForLanes(lanes, [&](int lane) {
    if (!region.Holds(addresses_[lane], bytes_))
      region = warp_.block->global.Find(addresses_[lane], bytes_, writes);
    data_[lane] = region.Translate(addresses_[lane]);
  });
}

RaceDetector::Access Locations::SharedAccess() const {
  return {warp_.index, in_shared_, addresses_, bytes_, instruction_.atomic};
}

int Locations::GlobalSectors() const {
  uint64_t sectors[kWarpSize];
  int count = 0;
  ForLanes(in_global_, [&](int lane) { sectors[count++] = addresses_[lane] / kSectorBytes; });
  if (!std::is_sorted(sectors, sectors + count)) std::sort(sectors, sectors + count);
  return std::unique(sectors, sectors + count) - sectors;
}

}  // namespace simulator
