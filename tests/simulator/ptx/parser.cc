#include "tests/simulator/ptx/parser.h"

#include <cctype>
#include <string>
#include <utility>

#include "tests/simulator/ptx/fault.h"

namespace simulator {
namespace {

bool InWord(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%';
}

// A dot starts a new token, so "ld.global.u32" is three.
class Tokens {
 public:
  explicit Tokens(Text text) : rest_(text) { Take(); }

  Text Peek() const { return next_; }

  Text Take() {
    SkipBlanksAndComments();
    size_t length = rest_.empty() ? 0 : 1;
    if (length && (InWord(rest_[0]) || rest_[0] == '.')) {
      while (length < rest_.size() && (InWord(rest_[length]) || rest_.substr(length, 2) == "::")) {
        length += InWord(rest_[length]) ? 1 : 2;
      }
    }
    if (length == 0 && next_.empty()) Fail("the PTX ends early");
    const Text token = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return std::exchange(next_, token);
  }

  bool Accept(Text token) { return next_ == token && !Take().empty(); }

  void Expect(Text token) {
    if (!Accept(token)) Fail("expected ", token, " in the PTX, but found ", next_, rest_.substr(0, 80));
  }

  // Floats are written as 0f or 0d and their bits.
  int64_t TakeNumber() {
    if (Accept("-")) return 0 - uint64_t(TakeNumber());
    const std::string digits(Take());
    const bool is_float = digits.size() > 2 && Text("fFdD").find(digits[1]) != Text::npos;
    return is_float ? std::stoull(digits.substr(2), nullptr, 16) : std::stoull(digits, nullptr, 0);
  }

 private:
  void SkipBlanksAndComments() {
    while (!rest_.empty() && (std::isspace(rest_[0]) || rest_.starts_with("//"))) {
      rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
  }

  Text rest_, next_;
};

Term ParseTerm(Tokens& tokens) {
  Term term{.negated = tokens.Accept("!")};
  if (tokens.Peek() == "-" || std::isdigit(tokens.Peek()[0])) return {.number = tokens.TakeNumber()};
  term.name = tokens.Take();
  if (tokens.Peek().starts_with('.')) term.name = {term.name.begin(), tokens.Take().end()};  // %tid.x
  if (tokens.Accept("+")) term.number = tokens.TakeNumber();
  return term;
}

Operand ParseOperand(Tokens& tokens) {
  const Text closing = tokens.Accept("{") ? "}" : tokens.Accept("[") ? "]" : tokens.Accept("(") ? ")" : "";
  Operand terms;
  if (tokens.Accept(closing)) return terms;
  do {
    terms.push_back(ParseTerm(tokens));
  } while (tokens.Accept(closing.empty() ? "|" : ","));
  if (!closing.empty()) tokens.Expect(closing);
  return terms;
}

// Reads a statement, or the label before it.
void ParseStatement(Tokens& tokens, Entry& entry) {
  const auto begin = tokens.Peek().begin();
  Statement statement;
  if (tokens.Accept("@")) statement.guard = ParseTerm(tokens);
  statement.opcode = tokens.Take();
  if (tokens.Accept(":")) return entry.body.push_back(Label{statement.opcode});
  while (tokens.Peek().starts_with('.')) statement.modifiers.push_back(tokens.Take().substr(1));
  while (tokens.Peek() != ";") {
    if (!statement.operands.empty()) tokens.Expect(",");
    statement.operands.push_back(ParseOperand(tokens));
  }
  statement.text = {begin, tokens.Take().begin()};
  entry.body.push_back(std::move(statement));
}

// What precedes the names in a declaration, such as ".shared .align 4 .b8".
Variable ParseKind(Tokens& tokens) {
  while (tokens.Accept(".extern") || tokens.Accept(".visible") || tokens.Accept(".weak")) continue;
  Variable variable{.space = tokens.Take().substr(1)};
  if (tokens.Accept(".align")) variable.alignment = tokens.TakeNumber();
  variable.type = tokens.Take().substr(1);
  if (tokens.Accept(".ptr")) {  // These describe what a parameter points to.
    tokens.Accept(".global");
    if (tokens.Accept(".align")) tokens.TakeNumber();
  }
  return variable;
}

Variable ParseName(Tokens& tokens, Variable variable) {
  variable.name = tokens.Take();
  variable.numbered = tokens.Accept("<");
  if (variable.numbered) {
    tokens.TakeNumber();
    tokens.Expect(">");
  }
  if (tokens.Accept("[")) {
    variable.count = tokens.Peek() == "]" ? 0 : tokens.TakeNumber();
    tokens.Expect("]");
  }
  if (tokens.Accept("=")) {
    for (const Term& term : ParseOperand(tokens)) {
      if (!term.name.empty()) Fail("the initializer of ", variable.name, " holds an address");
      variable.initializer.push_back(term.number);
    }
  }
  return variable;
}

void ParseBody(Tokens& tokens, Entry& entry) {
  int depth = 0;
  do {
    if (tokens.Accept("{")) {
      ++depth;
      entry.body.push_back(OpenScope{});
    } else if (tokens.Accept("}")) {
      --depth;
      entry.body.push_back(CloseScope{});
    } else if (tokens.Accept(".pragma")) {
      while (tokens.Take() != ";") continue;
    } else if (tokens.Peek().starts_with('.')) {
      const Variable kind = ParseKind(tokens);
      do {
        entry.body.push_back(ParseName(tokens, kind));
      } while (tokens.Accept(","));
      tokens.Expect(";");
    } else if (!tokens.Accept(";")) {
      ParseStatement(tokens, entry);
    }
  } while (depth > 0);
}

}  // namespace

std::optional<Entry> ParseEntry(Text module, Text name) {
  const std::string head = ".entry " + std::string(name) + "(";
  const size_t at = module.find(head);
  if (at == Text::npos) return std::nullopt;
  Tokens tokens(module.substr(at + head.size()));
  Entry entry;
  while (!tokens.Accept(")")) {
    entry.parameters.push_back(ParseName(tokens, ParseKind(tokens)));
    tokens.Accept(",");
  }
  while (tokens.Peek() != "{") {
    if (tokens.Take() == ".maxntid") entry.max_threads = tokens.TakeNumber();
  }
  ParseBody(tokens, entry);
  return entry;
}

Variable ParseModuleVariable(Text module, Text name) {
  for (size_t at = 0; (at = module.find(name, at + 1)) != Text::npos;) {
    const Text line = module.substr(module.rfind('\n', at) + 1);
    const bool whole_name = module[at - 1] == ' ' && !InWord(module[at + name.size()]);
    if (!whole_name || !line.starts_with('.')) continue;
    Tokens tokens(line);
    return ParseName(tokens, ParseKind(tokens));
  }
  Fail("unknown name ", name);
}

int BytesOf(Text type) {
  if (type == "pred" || type.ends_with("16x2") || type.ends_with("32")) return 4;
  if (type.ends_with("64")) return 8;
  if (type.ends_with("16")) return 2;
  if (type.size() == 2 && type[1] == '8') return 1;
  Fail("unknown type .", type);
}

}  // namespace simulator
