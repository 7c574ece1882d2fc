// ldmatrix, and mma with 16 x 8 sums in float32.
//
// Lane 4 * group + member holds word `member` of row `group` of an 8 x 8 matrix of 16-bit values, or of an 8
// x 4 one of TF32. The left operand's registers are such matrices, two down and then across; the right
// operand's are transposed ones, in order of depth. (PTX ISA, "Matrix Fragments for mma.m16n8k8" and
// "mma.m16n8k16".)
#include <cstring>

#include "tests/simulator/ptx/addressing.h"
#include "tests/simulator/ptx/rounding.h"

namespace simulator {
namespace {

constexpr int kSide = 8, kMembers = 4, kRowBytes = 16;

void RequireWholeWarp(Mask active) {
  if (active != kWholeWarp) Fail("a tensor-core instruction needs all lanes of its warp");
}

// Lane 8 * i + row points to that row of matrix i.
template <bool kTransposed>
void LoadMatrices(const Instruction& instruction, Warp& warp, Mask active) {
  RequireWholeWarp(active);
  const int matrices = instruction.in[1];
  const Locations rows(instruction, warp, kWholeWarp >> (kWarpSize - kSide * matrices), /*writes=*/false);
  warp.block->races.Read(rows.SharedAccess());
  for (int i = 0; i < matrices; ++i) {
    uint16_t matrix[kSide][kSide], transposed[kSide][kSide];
    for (int row = 0; row < kSide; ++row) std::memcpy(matrix[row], rows[kSide * i + row], kRowBytes);
    for (int row = 0; kTransposed && row < kSide; ++row) {
      for (int column = 0; column < kSide; ++column) transposed[row][column] = matrix[column][row];
    }
    std::memcpy(warp.Lanes<uint32_t>(instruction.out[i]), kTransposed ? transposed : matrix, sizeof(matrix));
  }
}

bool DecodeLoadMatrices(Decoder& d) {
  Instruction load = TakeAccess(d, 1);
  const std::vector<Value> results = d.All(0);
  if (!d.Take("m8n8") || !d.Take("b16") || d.TakeAny({"x1", "x2", "x4"}).empty()) return false;
  load.run = d.Take("trans") ? LoadMatrices<true> : LoadMatrices<false>;
  load.control = Control::kCollective;
  load.bytes = kRowBytes;
  load.in[1] = results.size();
  for (size_t i = 0; i < results.size(); ++i) load.out.at(i) = d.Destination(results[i], 4);
  d.Emit(load);
  return true;
}

enum class Format { kTf32, kHalf, kBFloat16 };

// A register's values, as a row-major matrix of floats with 8 rows.
template <Format kFormat>
struct Matrix {
  static constexpr int kColumns = kFormat == Format::kTf32 ? kMembers : 2 * kMembers;
  float values[kSide * kColumns];

  Matrix(const Warp& warp, Register where) {
    for (int i = 0; i < kSide * kColumns; ++i) {
      if constexpr (kFormat == Format::kTf32) {
        values[i] =
            std::bit_cast<float>(warp.Lanes<uint32_t>(where)[i] >> kTf32DroppedBits << kTf32DroppedBits);
      } else {
        const uint16_t bits = warp.Lanes<uint16_t>(where)[i];
        values[i] = kFormat == Format::kHalf ? FromHalf(bits) : FromBFloat16(bits);
      }
    }
  }

  float operator()(int row, int column) const { return values[row * kColumns + column]; }
};

// in[] holds the four sums, the left operand and the right one. `immediate` is how many registers that has.
template <Format kFormat>
void MultiplyMatrices(const Instruction& instruction, Warp& warp, Mask active) {
  RequireWholeWarp(active);
  using Row = float __attribute__((vector_size(kSide * sizeof(float))));
  constexpr int kDepth = Matrix<kFormat>::kColumns;
  const int steps = instruction.immediate;
  const Register *const left = &instruction.in[4], *const right = left + 2 * steps;
  Row products[2][kSide] = {};
  for (int step = 0; step < steps; ++step) {
    const Matrix<kFormat> b(warp, right[step]);
    Row b_rows[kDepth];
    for (int k = 0; k < kDepth; ++k) {
      for (int column = 0; column < kSide; ++column) b_rows[k][column] = b(column, k);
    }
    for (int half = 0; half < 2; ++half) {
      const Matrix<kFormat> a(warp, left[2 * step + half]);
      for (int row = 0; row < kSide; ++row) {
        for (int k = 0; k < kDepth; ++k) products[half][row] += a(row, k) * b_rows[k];
      }
    }
  }
  // Sum i is in row group + 8 * (i / 2) and column 2 * member + i % 2.
  float sums[4][kWarpSize];
  for (int i = 0; i < 4; ++i) {
    const float* const product = reinterpret_cast<const float*>(products[i / 2]) + i % 2;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      sums[i][lane] = warp.Lanes<float>(instruction.in[i])[lane] + product[2 * lane];
    }
  }
  for (int i = 0; i < 4; ++i) std::memcpy(warp.Lanes<float>(instruction.out[i]), sums[i], sizeof(sums[i]));
}

bool DecodeMultiply(Decoder& d) {
  if (d.TakeAny({"m16n8k4", "m16n8k8", "m16n8k16"}).empty() || !d.Take("row") || !d.Take("col")) return false;
  const Text format = d.TakeAny({"tf32", "f16", "bf16"});
  if (!d.Take(format) || !d.Take("f32") || !d.Take("f32")) return false;
  Instruction multiply{.control = Control::kCollective, .immediate = int(d.Operands().at(2).size())};
  multiply.run = format == "tf32"  ? MultiplyMatrices<Format::kTf32>
                 : format == "f16" ? MultiplyMatrices<Format::kHalf>
                                   : MultiplyMatrices<Format::kBFloat16>;
  int next = 0;
  for (const int operand : {3, 1, 2}) {
    for (const Value value : d.All(operand)) multiply.in.at(next++) = d.Source(value, 4);
  }
  for (int i = 0; i < 4; ++i) multiply.out[i] = d.Destination(d.All(0).at(i), 4);
  d.Emit(multiply);
  return true;
}

}  // namespace

bool DecodeTensorCore(Decoder& d) {
  if (!d.Take("sync") || !d.Take("aligned")) return false;
  if (d.Opcode() == "ldmatrix") return DecodeLoadMatrices(d);
  return d.Opcode() == "mma" && DecodeMultiply(d);
}

}  // namespace simulator
