#pragma once

// As much of C++'s declarations as it takes to find the names that they declare.

#include "source.hpp"

namespace ferry::sim::rewriter {

struct declarator {
  token_range name;  ///< If it has none, empty and where one would stand
  bool is_function = false;
  bool is_pack = false;
};

/// The position after an attribute or a `decltype(...)`, or `at` if none starts there.
inline position after_annotation(const source& s, position at) {
  if (s.is(at, {"__attribute__", "alignas", "decltype", "__decltype", "__typeof__", "typeof"})) return s.after(at + 1);
  return s[at] == "[" && s[at + 1] == "[" ? s.after(at) : at;
}

inline bool is_qualifier(const source& s, position at) {
  return s.is(
      at,
      {"const",      "volatile",     "__restrict__", "__restrict", "static", "extern",   "inline",       "constexpr",
       "constinit",  "struct",       "class",        "union",      "enum",   "typename", "__noinline__", "__host__",
       "__device__", "__constant__", "__shared__",   "*",          "&",      "::"});
}

inline bool is_builtin_type(const source& s, position at) {
  return s.is(at, {"void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "auto",
                   "__int128"});
}

inline position after_qualified_name(const source& s, position at) {
  while (true) {
    at += s[at] == "template" ? 2 : 1;
    if (s[at] == "<") at = s.after(at);
    if (s[at] != "::" || !s.is_word(at + 1) || s[at + 1] == "operator") return at;
    ++at;
  }
}

/// Reads a declarator, and unless `has_type`, the specifiers ahead of it.
inline declarator read_declarator(const source& s, position at, bool has_type) {
  declarator found;
  while (s[at] != "operator") {
    if (const position next = after_annotation(s, at); next != at) {
      has_type = has_type || !s.is(at, {"__attribute__", "alignas", "["});
      at = next;
    } else if (is_qualifier(s, at) || s[at] == "." || (s[at] == "(" && s.is(at + 1, {"*", "&"}))) {
      found.is_pack = found.is_pack || s[at] == ".";
      ++at;
    } else if (is_builtin_type(s, at) || s[at] == "{") {
      has_type = true;
      at = s.after(at);
    } else if (!s.is_word(at)) {
      found.name = {at, at};
      return found;
    } else if (!has_type) {
      has_type = true;
      at = after_qualified_name(s, at);
    } else {
      found.name = {at, after_qualified_name(s, at)};
      found.is_function = s[found.name.end] == "(" && !s.is_literal(found.name.end + 1);
      return found;
    }
  }
  return {.name = {at, at}, .is_function = true};
}

/// The starts of the items of a list that has commas, and then the position of its `;` or closing bracket.
inline std::vector<position> split_list(const source& s, position at) {
  std::vector<position> starts{at};
  for (; !s.is(at, {"", ";"}) && !s.closes(at); at = s.after(at)) {
    if (s[at] == ",") starts.push_back(at + 1);
  }
  starts.push_back(at);
  return starts;
}

struct variable_declaration {
  token_range specifiers;  ///< All that stands ahead of the first name
  std::vector<token_range> names;
  std::vector<position> ends;  ///< The `,` or `;` after each

  [[nodiscard]] position find(const source& s, std::string_view word) const {
    for (position at = specifiers.begin; at < specifiers.end; ++at) {
      if (s[at] == word) return at;
    }
    return 0;
  }
};

/// The declaration that has the specifier at `marker`. It has no names if it is of a function or a lambda.
inline variable_declaration read_variables(const source& s, position marker) {
  position start = marker;
  while (!s.ends_statement(start - 1) && s[start - 1] != ":") --start;
  const declarator first = read_declarator(s, start, false);
  const position next = first.name.end;
  const bool ends_as_variable = s.is(next, {"[", "=", "{", "(", ")", ",", ";"}) || after_annotation(s, next) != next;
  if (first.is_function || first.name.begin < marker || first.name.empty() || !ends_as_variable) return {};

  variable_declaration found{.specifiers = {start, first.name.begin}};
  const std::vector<position> starts = split_list(s, start);
  if (s[starts.back()] != ";") return {};
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    found.names.push_back(i == 0 ? first.name : read_declarator(s, starts[i], true).name);
    found.ends.push_back(i + 2 == starts.size() ? starts.back() : starts[i + 1] - 1);
  }
  return found;
}

}  // namespace ferry::sim::rewriter
