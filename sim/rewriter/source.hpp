#pragma once

// A preprocessed file as tokens, with edits that never add or remove a line.

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::sim::rewriter {

/// The number of a token.
using position = std::size_t;

struct token_range {
  position begin = 0, end = 0;

  [[nodiscard]] bool empty() const { return begin == end; }
};

inline bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' ||
         static_cast<unsigned char>(c) > 127;
}

class source {
 public:
  explicit source(std::string_view text) : text_{text} {
    tokens_.emplace_back(text.data(), 0);  // so that each token has one before it
    for (std::size_t at = 0; (at = text.find_first_not_of(" \t\r\n\f\v", at)) != npos;) {
      const std::string_view token = text.substr(at, token_end(at) - at);
      const bool is_line_marker = token.starts_with("# ");
      if (!is_line_marker && !token.starts_with("//") && !token.starts_with("/*")) tokens_.push_back(token);
      at += token.size();
    }
  }

  [[nodiscard]] position size() const { return tokens_.size(); }
  /// Empty beyond either end. A `#pragma` line is one token, and each `>` is one.
  std::string_view operator[](position at) const { return at < size() ? tokens_[at] : std::string_view{}; }

  [[nodiscard]] bool is(position at, std::initializer_list<std::string_view> any) const {
    return std::ranges::find(any, (*this)[at]) != any.end();
  }
  [[nodiscard]] bool is_literal(position at) const {
    const std::string_view token = (*this)[at];
    return !token.empty() &&
           (std::isdigit(static_cast<unsigned char>(token[0])) != 0 || token.ends_with('"') || token.ends_with('\''));
  }
  [[nodiscard]] bool is_word(position at) const {
    return !(*this)[at].empty() && is_word_character((*this)[at][0]) && !is_literal(at);
  }
  [[nodiscard]] bool opens(position at) const { return is(at, {"(", "[", "{"}); }
  [[nodiscard]] bool closes(position at) const { return is(at, {")", "]", "}"}); }
  [[nodiscard]] bool ends_statement(position at) const {
    return is(at, {"", ";", "{", "}"}) || (*this)[at].starts_with('#');
  }

  /// The other bracket of a pair, or `at` if that is no bracket.
  [[nodiscard]] position partner(position at) const {
    const bool forward = opens(at);
    for (int depth = 0; at > 0 && at < size(); forward ? ++at : --at) {
      depth += opens(at) ? 1 : closes(at) ? -1 : 0;
      if (depth == 0) break;
    }
    return at;
  }

  /// The position after a token, or after the brackets or template arguments that it opens.
  [[nodiscard]] position after(position at) const {
    if (opens(at)) return partner(at) + 1;
    if ((*this)[at] != "<") return at + 1;
    int depth = 0;
    for (position i = at; !is(i, {"", ";"}) && !closes(i); i = opens(i) ? partner(i) + 1 : i + 1) {
      depth += (*this)[i] == "<" && is_word(i - 1) ? 1 : (*this)[i] == ">" ? -1 : 0;
      if (depth <= 0) return i + 1;
    }
    return at + 1;  // it was a comparison
  }

  [[nodiscard]] std::string spell(token_range range) const {
    std::string words;
    for (position i = range.begin; i < range.end; ++i) {
      if (i != range.begin && tokens_[i - 1].end() != tokens_[i].begin()) words += ' ';
      words += tokens_[i];
    }
    return words;
  }

  void insert_before(position at, std::string_view words) { edits_[at].before += words; }
  void insert_after(position at, std::string_view words) { edits_[at].after += words; }
  void erase(position at) { edits_[at].erased = true; }

  [[nodiscard]] std::string edited() const {
    std::string out;
    std::size_t copied = 0;
    for (const auto& [at, edit] : edits_) {
      const std::string_view token = tokens_.at(at);
      const auto start = static_cast<std::size_t>(token.data() - text_.data());
      out.append(text_.substr(copied, start - copied)).append(edit.before);
      out.append(edit.erased ? std::string(token.size(), ' ') : std::string{token}).append(edit.after);
      copied = start + token.size();
    }
    return out.append(text_.substr(copied));
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  struct edit {
    std::string before, after;
    bool erased = false;
  };

  [[nodiscard]] char character(std::size_t at) const { return at < text_.size() ? text_[at] : '\0'; }

  [[nodiscard]] std::size_t past(std::string_view end, std::size_t from) const {
    const std::size_t found = text_.find(end, from);
    return found == npos ? text_.size() : found + end.size();
  }

  [[nodiscard]] std::size_t quoted_end(std::size_t open) const {
    std::size_t at = open + 1;
    while (at < text_.size() && text_[at] != text_[open]) at += text_[at] == '\\' ? 2 : 1;
    return std::min(at + 1, text_.size());
  }

  [[nodiscard]] std::size_t word_end(std::size_t start) const {
    const bool is_number = std::isdigit(static_cast<unsigned char>(text_[start])) != 0;
    std::size_t at = start;
    while (is_word_character(character(at)) || (is_number && character(at) == '\'')) ++at;
    if (character(at) != '"' || text_[at - 1] != 'R') return at;
    const std::size_t body = past("(", at);
    return past(std::string{")"}.append(text_.substr(at + 1, body - at - 2)).append("\""), body);
  }

  [[nodiscard]] std::size_t token_end(std::size_t at) const {
    const std::string_view two = text_.substr(at, 2);
    if (two[0] == '#' || two == "//") return past("\n", at);
    if (two == "/*") return past("*/", at + 2);
    if (two[0] == '"' || two[0] == '\'') return quoted_end(at);
    if (is_word_character(two[0])) return word_end(at);
    return at + (two == "::" || two == "->" || two == "<<" || two == "<=" || two == ">=" ? 2 : 1);
  }

  std::string_view text_;
  std::vector<std::string_view> tokens_;
  std::map<position, edit> edits_;
};

}  // namespace ferry::sim::rewriter
