// Branches, barriers and fences. warp.cc and launch.cc carry them out.
#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

// bar.red's result, from the votes that launch.cc has counted.
template <typename Result>
Handler Reduction(Result) {
  return [](const Instruction& instruction, Warp& warp, Mask active) {
    const uint32_t result = Result{}(warp.block->votes);
    ForLanes(active, [&](int lane) { warp.Lanes<uint32_t>(instruction.out[0])[lane] = result; });
  };
}

// Only barriers that wait for the whole block.
bool DecodeBlockBarrier(Decoder& d) {
  d.Take("cta");
  d.Take("aligned");
  Instruction barrier{.control = Control::kBlockBarrier};
  if (d.Take("red") && d.Operands().size() == 3) {
    if (d.Take("popc")) barrier.run = Reduction([](Votes votes) { return votes.yes; });
    if (d.Take("and")) barrier.run = Reduction([](Votes votes) { return votes.no == 0; });
    if (d.Take("or")) barrier.run = Reduction([](Votes votes) { return votes.yes > 0; });
    d.TakeType();
    barrier.in[0] = d.Source(d.At(2), 4);
    barrier.out[0] = d.Destination(d.At(0), 4);
  } else if (!d.Take("sync") || d.Operands().size() != 1) {
    return false;
  }
  d.Emit(barrier);
  return true;
}

}  // namespace

bool DecodeControl(Decoder& d) {
  const Text opcode = d.Opcode();
  if (opcode == "bra") {
    d.Take("uni");
    d.EmitBranch(d.Operands().at(0).at(0).name);
  } else if (opcode == "ret" || opcode == "exit") {
    d.Emit({.control = Control::kExit});
  } else if (opcode == "trap") {
    d.Emit({.run = [](const Instruction&, Warp&, Mask) { Fail("the kernel trapped"); }});
  } else if (opcode == "bar" && d.Take("warp") && d.Take("sync")) {
    d.Emit({.control = Control::kWarpBarrier, .members = d.Source(d.At(0), 4)});
  } else if (opcode == "bar" || opcode == "barrier") {
    return DecodeBlockBarrier(d);
  } else if (opcode == "membar" || opcode == "fence") {  // Memory is sequentially consistent here.
    d.TakeAny({"sc", "acq_rel", "acquire", "release"});
    d.TakeAny({"cta", "gl", "gpu", "sys"});
  } else if (opcode == "griddepcontrol") {  // Kernels never overlap.
    d.TakeAny({"wait", "launch_dependents"});
  } else {
    return opcode == "nanosleep" && d.Take("u32");
  }
  return true;
}

}  // namespace simulator
