#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

template <typename T>
void BlendLanes(T* __restrict to, const T* __restrict from, Mask active) {
  for (T lane = 0; lane < kWarpSize; ++lane) {
    const T chosen = 0 - (T{active} >> lane & 1);
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

bool Emit(Decoder& decoder, Value destination, Operation operation, std::span<const Value> sources) {
  if (sources.size() != operation.argument_bytes.size()) Fail("unknown instruction");
  Instruction instruction{.run = operation.run};
  for (size_t i = 0; i < sources.size(); ++i) {
    instruction.in[i] = decoder.Source(sources[i], operation.argument_bytes[i]);
  }
  instruction.out[0] = decoder.Destination(destination, operation.result_bytes, operation.result_is_signed);
  decoder.Emit(instruction);
  return true;
}

}  // namespace

void Blend(uint32_t* to, const uint32_t* from, Mask active) { BlendLanes(to, from, active); }
void Blend(uint64_t* to, const uint64_t* from, Mask active) { BlendLanes(to, from, active); }

bool Assign(Decoder& decoder, Value destination, Operation operation, Sources sources) {
  return Emit(decoder, destination, operation, sources);
}

bool Assign(Decoder& decoder, Operation operation) {
  std::vector<Value> sources;
  for (size_t i = 1; i < decoder.Operands().size(); ++i) sources.push_back(decoder.At(i));
  return Emit(decoder, decoder.At(0), operation, sources);
}

bool Copy(Decoder& decoder, Value destination, Value source) {
  if (destination.wide) return Assign(decoder, destination, [](uint64_t a) { return a; }, {source});
  return Assign(decoder, destination, [](uint32_t a) { return a; }, {source});
}

Value Compute(Decoder& decoder, Operation operation, Sources sources) {
  const Value result = decoder.Temporary(operation.result_bytes);
  Assign(decoder, result, operation, sources);
  return result;
}

}  // namespace simulator
