#pragma once

// What the preprocessor has made of a file for the host or for the device, as definitions that know their lines.

#include <cstdlib>

#include "declarations.hpp"

namespace ferry::sim::rewriter {

/// A declaration or a definition of any kind, or a lambda.
struct definition {
  position begin = 0, end = 0;
  position body = 0;  ///< Its opening brace, if it has one

  [[nodiscard]] token_range head() const { return {begin, body != 0 ? body : end}; }
};

enum class defines { scope, type, function, other };

class pass : public source {
 public:
  explicit pass(std::string_view text) : source{text}, places_(size()) {
    place here;
    auto cursor = text.begin();
    for (position at = 1; at < size(); ++at) {
      const std::string_view token = (*this)[at];
      pass_gap({cursor, token.begin()}, here);
      places_[at] = here;
      here.line += std::ranges::count(token, '\n');
      cursor = token.end();
    }
  }

  /// As `file:line`.
  [[nodiscard]] std::string where(position at) const {
    return std::string{places_[at].file}.append(":").append(std::to_string(places_[at].line));
  }
  [[nodiscard]] bool in_system_header(position at) const { return places_[at].is_system; }

  /// Makes what follows it count as being on the line of a token.
  [[nodiscard]] std::string line_marker(position at) const {
    std::string marker = "\n# ";
    marker.append(std::to_string(places_[at].line)).append(" \"").append(places_[at].file);
    return marker.append(in_system_header(at) ? "\" 3\n" : "\"\n");
  }

  [[nodiscard]] std::string spell_with_lines(token_range range) const {
    std::string text;
    for (position at = range.begin; at < range.end; ++at) {
      const bool is_by_pragma = (*this)[at].starts_with('#') || (*this)[at - 1].starts_with('#');
      if (at == range.begin || is_by_pragma || places_[at] != places_[at - 1]) {
        text += line_marker(at);
      } else if ((*this)[at - 1].end() != (*this)[at].begin()) {
        text += ' ';
      }
      text += (*this)[at];
    }
    return text;
  }

  [[nodiscard]] bool has(token_range range, std::initializer_list<std::string_view> any) const {
    for (position at = range.begin; at < range.end; at = partner(at) + 1) {
      if (is(at, any)) return true;
    }
    return false;
  }

  [[nodiscard]] token_range inside(const definition& whole) const { return {whole.body + 1, partner(whole.body)}; }

  /// Those of a file, a namespace or a class.
  [[nodiscard]] std::vector<definition> definitions_in(token_range scope) const {
    std::vector<definition> found;
    for (position at = scope.begin; at < scope.end;) {
      if (is(at, {";", ":", "public", "protected", "private"}) || (*this)[at].starts_with('#')) {
        ++at;
      } else {
        at = found.emplace_back(definition_at(at)).end;
      }
    }
    return found;
  }

  /// The lambdas, and members of local classes, that a function of the host has for the device.
  [[nodiscard]] std::vector<definition> device_code_in(token_range body) const {
    std::vector<definition> found;
    for (position at = body.begin; at < body.end; ++at) {
      if ((*this)[at] != "__device__") continue;
      definition lambda{.begin = (*this)[at - 1] == "__host__" ? at - 1 : at, .body = at};
      while (!is(lambda.body, {"", "{", ";"})) lambda.body = partner(lambda.body) + 1;
      at = partner(lambda.body);
      lambda.end = at + 1;
      if ((*this)[lambda.body] == "{") found.push_back(lambda);
    }
    return found;
  }

  [[nodiscard]] defines kind_of(const definition& whole) const {
    defines kind = defines::other;
    for (position at = whole.begin; at < whole.head().end; at = std::max(after(at), after_annotation(*this, at))) {
      if (is(at, {"(", "operator"})) return defines::function;
      if (is(at, {"=", "enum", "static_assert", "typedef"})) return defines::other;
      if (whole.body == 0) continue;
      if ((*this)[at] == "namespace" || (is_literal(at) && at + 1 == whole.body)) return defines::scope;
      if (is(at, {"struct", "class", "union"})) kind = defines::type;
    }
    return kind;
  }

 private:
  struct place {
    std::string_view file;
    std::ptrdiff_t line = 1;
    bool is_system = false;

    bool operator==(const place&) const = default;
  };

  // Between tokens there are only blanks, and markers such as `# 12 "file" 1 3`.
  static void pass_gap(std::string_view gap, place& here) {
    for (std::size_t end = 0; (end = gap.find('\n')) != gap.npos; gap.remove_prefix(end + 1)) {
      const std::string_view line = gap.substr(0, end);
      const std::size_t open = line.find('"'), close = line.rfind('"');
      ++here.line;
      if (open == close) continue;
      here.file = line.substr(open + 1, close - open - 1);
      here.line = std::strtol(&line[2], nullptr, 10);
      here.is_system = line.find('3', close) != line.npos;
    }
  }

  [[nodiscard]] definition definition_at(position start) const {
    definition found{.begin = start, .end = start};
    while (!is(found.end, {"", ";"}) && !closes(found.end)) {
      const position last = found.end;
      found.end = partner(last) + 1;
      if ((*this)[last] != "{") continue;
      found.body = last;
      if (!is(found.end, {",", "{"})) break;  // else those braces initialised a member
    }
    if ((*this)[found.end] == ";" || found.end == start) ++found.end;
    return found;
  }

  std::vector<place> places_;
};

}  // namespace ferry::sim::rewriter
