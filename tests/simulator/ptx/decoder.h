// Turns statements into instructions. Each family of opcodes has a file with a Decode function, which
// consumes the modifiers that it supports and emits instructions. Any modifier left over makes the statement
// unknown.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "tests/simulator/ptx/fault.h"
#include "tests/simulator/ptx/program.h"

namespace simulator {

// A register, or the bits of a constant.
struct Value {
  Register where = kNoRegister;
  bool wide = false;
  uint64_t bits = 0;

  static Value Constant(uint64_t bits) { return {.bits = bits}; }
  bool IsConstant() const { return where == kNoRegister; }
};

class Decoder {
 public:
  // Null if the module has no kernel of that name.
  static std::unique_ptr<Program> Decode(Text module, Text name);

  // The current statement.
  Text Opcode() const { return statement_->opcode; }
  const std::vector<Operand>& Operands() const { return statement_->operands; }
  bool Take(Text modifier);
  Text TakeAny(std::initializer_list<Text> modifiers);  // empty if there is none of them
  Text TakeType();                                      // the last modifier

  Value Resolve(const Term& term);
  Value At(int operand) { return Resolve(Operands().at(operand).at(0)); }
  std::vector<Value> All(int operand);
  Value Temporary(int bytes);

  // A register from which `value` can be read as a type of that size.
  Register Source(Value value, int bytes);
  // One to which a result of that size can be written. If `value` is wider, the next Emit extends the result.
  Register Destination(Value value, int bytes, bool is_signed = false);

  void Emit(Instruction instruction);  // under the statement's guard
  void EmitBranch(Text label);

 private:
  struct Scope {
    std::map<Text, Value> values;
    std::map<Text, int> numbered;  // the size of the registers with each prefix
  };
  struct Extension {
    Value to, from;
    bool is_signed;
  };

  Decoder(Text module, Program& program) : module_(module), program_(program) {}

  void Add(const Statement& statement);
  void Add(const Variable& variable) { Declare(variable, scopes_.back()); }
  void Add(const Label& label) { labels_[label.name] = program_.code.size(); }
  void Add(OpenScope) { scopes_.emplace_back(); }
  void Add(CloseScope) { scopes_.pop_back(); }
  void Declare(const Variable& variable, Scope& scope);
  Value Find(Text name);

  Text module_;
  Program& program_;
  std::deque<Scope> scopes_{1};
  std::map<Text, int> labels_;
  std::vector<std::pair<int, Text>> branches_;
  std::map<std::pair<uint64_t, bool>, Register> constants_;

  const Statement* statement_ = nullptr;
  std::vector<Text> modifiers_;  // not yet consumed
  Register guard_ = kNoRegister;
  std::vector<Extension> extensions_;
};

// Each returns false if it does not know the statement.
bool DecodeControl(Decoder& decoder);
bool DecodeMove(Decoder& decoder);
bool DecodeConversion(Decoder& decoder);
bool DecodeComparison(Decoder& decoder);
bool DecodeAccess(Decoder& decoder);
bool DecodeAtomic(Decoder& decoder);
bool DecodeCollective(Decoder& decoder);
bool DecodeTensorCore(Decoder& decoder);
bool DecodeBits(Decoder& decoder);
bool DecodeFloat(Decoder& decoder);
bool DecodeInteger(Decoder& decoder);

// Emits the read of a register such as %tid.x.
std::optional<Value> ReadSpecialRegister(Decoder& decoder, Text name);

}  // namespace simulator
