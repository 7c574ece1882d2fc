// The syntax of PTX: text in, statements out. What they mean is up to decoder.h.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

namespace simulator {

using Text = std::string_view;  // into the module's source

// A name, a number, or their sum.
struct Term {
  Text name;
  int64_t number = 0;
  bool negated = false;  // !p
};

// One term, or those of {a, b} or a|p. The brackets of an address are dropped.
using Operand = std::vector<Term>;

struct Statement {
  Text text;
  std::optional<Term> guard;
  Text opcode;
  std::vector<Text> modifiers;  // without their dots
  std::vector<Operand> operands;
};

struct Variable {
  Text space, type, name;
  int64_t alignment = 0;  // 0 for that of the type
  int64_t count = 1;      // 0 for name[]
  bool numbered = false;  // name<n> declares name0, name1, ...
  std::vector<int64_t> initializer;
};

struct Label {
  Text name;
};

struct OpenScope {};
struct CloseScope {};

struct Entry {
  std::vector<Variable> parameters;
  int max_threads = 1024;
  std::vector<std::variant<Statement, Variable, Label, OpenScope, CloseScope>> body;
};

// The kernel of that mangled name, if the module has it.
std::optional<Entry> ParseEntry(Text module, Text name);

// A variable declared outside any kernel.
Variable ParseModuleVariable(Text module, Text name);

// The size of a type such as "f32". Predicates count as 4 bytes.
int BytesOf(Text type);

}  // namespace simulator
