#pragma once

// Turns what only nvcc can read into calls of <ferry/sim/shim.hpp>.

#include <set>

#include "launches.hpp"

namespace ferry::sim::rewriter {

/// The words that the preprocessor must leave in place.
inline constexpr std::string_view markers[]{"__global__", "__device__", "__host__", "__constant__", "__shared__"};

/// Follows the braces of a file, to tell which namespace a declaration is in.
class scope_tracker {
 public:
  void pass(const source& s, position at) {
    if (s[at] == "namespace") keyword_ = at;
    if (s[at] == "{") {
      const bool is_linkage = s.is_literal(at - 1) && s[at - 2] == "extern";
      open_.push_back({is_linkage || keyword_ != 0, keyword_ != 0 ? path() + s.spell({keyword_, at}) : path()});
    }
    if (s[at] == "}" && !open_.empty()) open_.pop_back();
    if (s.ends_statement(at)) keyword_ = 0;
  }

  [[nodiscard]] bool in_function() const { return !open_.empty() && !open_.back().is_namespace; }
  [[nodiscard]] std::string path() const { return open_.empty() ? "" : open_.back().path; }

 private:
  struct scope {
    bool is_namespace;
    std::string path;
  };

  std::vector<scope> open_;
  position keyword_ = 0;
};

/// `extern __shared__ T name[];` becomes a reference to the block's dynamic memory.
inline void rewrite_dynamic_shared(source& s, const variable_declaration& declared) {
  s.erase(declared.find(s, "extern"));
  for (std::size_t i = 0; i < declared.names.size(); ++i) {
    s.insert_before(declared.names[i].begin, "(&");
    s.insert_after(declared.names[i].end - 1, ")");
    s.insert_before(declared.ends[i], " __attribute__((unused)) =" + shim + "dynamic_shared{}");
  }
}

/// Unlike the host's instructions, PTX has a `;`, and starts with a register or a name that has a dot, as `mov.u32`.
inline bool is_ptx(std::string_view code) {
  std::size_t start = 0;
  while ((start = code.find_first_not_of("\"{ \t", start)) != code.npos && code[start] == '\\') start += 2;
  if (start == code.npos || code.find(';') == code.npos) return false;
  const std::string_view first = code.substr(start, code.find_first_of(" \t;\\", start) - start);
  return first.starts_with(".reg") || first.find('.', 1) != first.npos;
}

/// `asm("..." : "=r"(a))` becomes `(refuse_ptx(), (void)(a))`, so that only a kernel which gets there fails.
inline void rewrite_ptx(source& s, position keyword) {
  const position open = s.is(keyword + 1, {"volatile", "__volatile__"}) ? keyword + 2 : keyword + 1;
  position operands = open + 1;
  while (s.is_literal(operands)) ++operands;
  if (s[open] != "(" || !is_ptx(s.spell({open + 1, operands}))) return;
  for (position at = keyword; at < open; ++at) s.erase(at);
  s.insert_after(open, shim + "refuse_ptx()");
  for (position at = open + 1; at < s.size() && !s.closes(at); at = s.partner(at) + 1) {
    if (s[at] == "(") {
      s.insert_before(at, ", (void)");
    } else {
      for (position each = at; each <= s.partner(at); ++each) s.erase(each);
    }
  }
}

class file_rewriter {
 public:
  explicit file_rewriter(std::string_view preprocessed) : s_{preprocessed} {}

  std::string run() {
    for (position at = 1; at < s_.size(); ++at) {
      scopes_.pass(s_, at);
      if (opens_launch(s_, at)) rewrite_launch(s_, at);
      if (s_.is(at, {"asm", "__asm", "__asm__"}) && scopes_.in_function()) rewrite_ptx(s_, at);
      // It cannot be a macro, because the standard library has an attribute of this name.
      if (s_[at] == "__noinline__" && !s_.is(at - 1, {"(", "[", ",", "::"})) s_.erase(at);
      if (std::ranges::find(markers, s_[at]) == std::end(markers)) continue;
      s_.erase(at);
      if (s_[at] == "__global__") {
        rewrite_kernel(s_, at);
      } else if (s_[at] == "__shared__") {
        rewrite_shared(at);
      } else if (s_[at] != "__host__" && !scopes_.in_function()) {
        rewrite_device_variable(at);
      }
    }
    return s_.edited();
  }

 private:
  bool is_new(const token_range& name) { return declared_.insert(scopes_.path() + " " + s_.spell(name)).second; }

  // One block runs at a time, so a static variable can stand for each block's own.
  void rewrite_shared(position marker) {
    const variable_declaration found = read_variables(s_, marker);
    const bool is_dynamic = found.find(s_, "extern") != 0;
    if (is_dynamic && !scopes_.in_function() && !is_new(found.names.front())) {
      for (position at = found.specifiers.begin; at <= found.ends.back(); ++at) s_.erase(at);
      return;
    }
    position specifier = marker + 1;
    while (s_[specifier] == "alignas") {
      specifier = after_annotation(s_, specifier);
    }
    if (found.find(s_, "static") == 0) s_.insert_before(specifier, "static ");
    if (is_dynamic) return rewrite_dynamic_shared(s_, found);
    for (const token_range& name : found.names) {
      if (scopes_.in_function()) s_.insert_after(found.ends.back(), shim + "use_shared(" + s_.spell(name) + ");");
    }
  }

  void rewrite_device_variable(position marker) {
    const variable_declaration found = read_variables(s_, marker);
    for (const char* other : {"extern", "template", "typedef", "__shared__", "\"ferry_sim_managed\""}) {
      if (found.find(s_, other) != 0) return;
    }
    for (const token_range& name : found.names) {
      if (!is_new(name)) continue;
      s_.insert_after(found.ends.back(), " [[maybe_unused]] static const bool ferry_sim_" + std::to_string(name.begin) +
                                             " =" + shim + "add_variable(" + s_.spell(name) + ");");
    }
  }

  source s_;
  scope_tracker scopes_;
  std::set<std::string> declared_;  // variables outside functions, with their namespaces
};

}  // namespace ferry::sim::rewriter
