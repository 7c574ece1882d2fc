#include "tests/simulator/ptx/decoder.h"

#include <algorithm>
#include <cstring>

#include "tests/simulator/ptx/lanewise.h"
#include "tests/simulator/ptx/sampling.h"

namespace simulator {
namespace {

constexpr bool (*kFamilies[])(Decoder&) = {
    DecodeControl,    DecodeMove,       DecodeConversion, DecodeComparison, DecodeAccess,  DecodeAtomic,
    DecodeCollective, DecodeTensorCore, DecodeBits,       DecodeFloat,      DecodeInteger,
};

// Appends a variable to a space that holds `size` bytes so far, and returns its address.
int Append(const Variable& variable, int& size) {
  const int alignment = variable.alignment ? variable.alignment : BytesOf(variable.type);
  const int address = (size + alignment - 1) / alignment * alignment;
  size = address + variable.count * BytesOf(variable.type);
  return address;
}

// Each kernel has its own copy of a module's variable, so it may only read it.
std::shared_ptr<void> AllocateTable(const Variable& variable) {
  const int bytes = BytesOf(variable.type);
  std::vector<std::byte> contents(variable.count * bytes);
  for (size_t i = 0; i < variable.initializer.size(); ++i) {
    std::memcpy(&contents.at(i * bytes), &variable.initializer[i], bytes);
  }
  return AllocateConstant(contents);
}

}  // namespace

std::unique_ptr<Program> Decoder::Decode(Text module, Text name) {
  const std::optional<Entry> entry = ParseEntry(module, name);
  if (!entry) return nullptr;
  auto program = std::make_unique<Program>();
  program->name = name;
  program->max_threads = entry->max_threads;
  program->stores_only_reals = StoresOnlyReals(*entry);
  Decoder decoder(module, *program);
  for (const Variable& parameter : entry->parameters) {
    decoder.Add(parameter);
    const int offset = decoder.Find(parameter.name).bits;
    program->parameters.push_back({offset, program->parameter_bytes - offset});
  }
  for (const auto& item : entry->body) std::visit([&](const auto& each) { decoder.Add(each); }, item);
  decoder.Add(Statement{.text = "ret", .opcode = "ret"});
  for (const auto& [at, label] : decoder.branches_) program->code[at].immediate = decoder.labels_.at(label);
  return program;
}

void Decoder::Add(const Statement& statement) try {
  statement_ = &statement;
  guard_ = statement.guard ? Find(statement.guard->name).where : kNoRegister;
  for (const auto decode : kFamilies) {
    modifiers_ = statement.modifiers;
    if (decode(*this) && modifiers_.empty()) return;
  }
  Fail("unknown instruction");
} catch (const std::exception& error) {
  Fail(error.what(), "\n  at ", statement.text);
}

void Decoder::Declare(const Variable& variable, Scope& scope) {
  if (variable.numbered) {
    scope.numbered[variable.name] = BytesOf(variable.type);
    return;
  }
  Value& value = scope.values[variable.name];
  if (variable.space == "reg") {
    value = Temporary(BytesOf(variable.type));
  } else if (variable.space == "param") {
    value.bits = Append(variable, program_.parameter_bytes);
  } else if (variable.space == "local") {
    value.bits = Append(variable, program_.local_bytes);
  } else if (variable.space == "shared") {
    value.bits = variable.count == 0 ? kDynamicSharedBase : Append(variable, program_.shared_bytes);
  } else {
    value.bits = reinterpret_cast<uint64_t>(program_.variables.emplace_back(AllocateTable(variable)).get());
  }
}

Value Decoder::Find(Text name) {
  if (name == "_") return Temporary(8);
  const Text prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (scope->values.contains(name)) return scope->values[name];
    if (scope->numbered.contains(prefix)) return scope->values[name] = Temporary(scope->numbered[prefix]);
  }
  if (const std::optional<Value> special = ReadSpecialRegister(*this, name)) return *special;
  Declare(ParseModuleVariable(module_, name), scopes_.front());
  return scopes_.front().values.at(name);
}

bool Decoder::Take(Text modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

Text Decoder::TakeAny(std::initializer_list<Text> modifiers) {
  for (const Text modifier : modifiers) {
    if (Take(modifier)) return modifier;
  }
  return {};
}

Text Decoder::TakeType() {
  if (modifiers_.empty()) return {};
  const Text type = modifiers_.back();
  modifiers_.pop_back();
  return type;
}

Value Decoder::Resolve(const Term& term) {
  Value value = term.name.empty() ? Value{} : Find(term.name);
  if (term.number != 0 && !value.IsConstant()) Fail("a register with an offset, outside an address");
  value.bits += term.number;
  return term.negated ? Compute(*this, [](uint32_t p) { return !p; }, {value}) : value;
}

std::vector<Value> Decoder::All(int operand) {
  std::vector<Value> values;
  for (const Term& term : Operands().at(operand)) values.push_back(Resolve(term));
  return values;
}

Value Decoder::Temporary(int bytes) {
  const Value value{.where = Register(program_.register_bytes), .wide = bytes == 8};
  program_.register_bytes += kWarpSize * (value.wide ? 8 : 4);
  return value;
}

Register Decoder::Source(Value value, int bytes) {
  const bool wide = bytes == 8;
  if (value.IsConstant()) {
    const auto [found, is_new] = constants_.try_emplace({value.bits, wide});
    if (is_new) program_.constants.push_back({found->second = Temporary(bytes).where, value.bits, wide});
    return found->second;
  }
  if (value.wide == wide) return value.where;
  if (wide) return Compute(*this, [](uint32_t a) { return uint64_t{a}; }, {value}).where;
  return Compute(*this, [](uint64_t a) { return uint32_t(a); }, {value}).where;
}

Register Decoder::Destination(Value value, int bytes, bool is_signed) {
  if (value.IsConstant() || (bytes == 8 && !value.wide)) Fail("the destination cannot hold the result");
  if (bytes == 8 || !value.wide) return value.where;
  return extensions_.emplace_back(value, Temporary(bytes), is_signed).from.where;
}

void Decoder::Emit(Instruction instruction) {
  instruction.guard = guard_;
  instruction.guard_negated = statement_->guard && statement_->guard->negated;
  program_.code.push_back(instruction);
  program_.source.push_back(statement_->text);
  for (const auto& [to, from, is_signed] : std::exchange(extensions_, {})) {
    is_signed ? Assign(*this, to, [](int32_t a) { return int64_t{a}; }, {from})
              : Assign(*this, to, [](uint32_t a) { return uint64_t{a}; }, {from});
  }
}

void Decoder::EmitBranch(Text label) {
  branches_.emplace_back(program_.code.size(), label);
  Emit({.control = Control::kBranch});
}

}  // namespace simulator
