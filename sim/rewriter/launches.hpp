#pragma once

// The two halves of a launch: the call with <<<>>>, and the kernel that it calls.

#include "declarations.hpp"

namespace ferry::sim::rewriter {

inline const std::string shim = " ::ferry::sim::detail::";

/// Where the expression starts that names the kernel of the `<<<` at `chevrons`.
inline position callee_of(const source& s, position chevrons) {
  position start = chevrons;
  for (int angles = 0; !s.ends_statement(start - 1) && !s.opens(start - 1);) {
    const position last = start - 1, first = s.partner(last);
    const bool is_condition = s[last] == ")" && s.is(first - 1, {"if", "constexpr", "for", "while", "switch"});
    const bool is_attribute = s[last] == "]" && s[first + 1] == "[";
    if (angles == 0 && (is_condition || is_attribute || s.is(last, {",", "?", ":", "else", "do", "return"}))) break;
    angles = std::max(0, angles + (s[last] == ">" ? 1 : s[last] == "<" ? -1 : 0));
    start = first;
  }
  return start;
}

inline bool opens_launch(const source& s, position at) {
  return s[at] == "<<" && s[at + 1] == "<" && s[at - 1] != "operator";
}

/// `k<<<grid, block>>>(a)` becomes `(configure_launch(grid, block), k(a))`, so that the compiler chooses the overload
/// and converts the arguments. A launch that is cut short is left for the compiler to report.
inline void rewrite_launch(source& s, position chevrons) {
  // The last `>>>(` counts, since template arguments in the configuration may end in the same way.
  position close = 0;
  for (position at = chevrons + 2; !s.is(at, {"", ";"}) && !s.closes(at) && !opens_launch(s, at);
       at = s.partner(at) + 1) {
    if (s[at] == ">" && s[at + 1] == ">" && s[at + 2] == ">" && s[at + 3] == "(") close = at;
  }
  if (close == 0 || s.partner(close + 3) == s.size()) return;
  const token_range callee{callee_of(s, chevrons), chevrons};
  for (position at = callee.begin; at < chevrons + 2; ++at) s.erase(at);
  for (position at = close; at < close + 3; ++at) s.erase(at);
  s.insert_before(chevrons, "(" + shim + "configure_launch(");
  s.insert_before(close, "), " + s.spell(callee));
  s.insert_after(s.partner(close + 3), ")");
}

/// A kernel that is called with a launch configured queues itself, and returns.
inline void rewrite_kernel(source& s, position marker) {
  position open = marker;
  while (s[open] != "(" && !s.ends_statement(open)) open = std::max(s.after(open), after_annotation(s, open));
  position body = open;
  while (!s.is(body, {"", ";", "{", "=", ","}) && !s.closes(body)) body = s.after(body);
  if (s[open] != "(" || s[body] != "{" || s.partner(body) == s.size()) return;

  std::string types, arguments;
  const std::vector<position> starts = split_list(s, open + 1);
  const bool has_parameters = s[open + 1] != ")" && (s[open + 1] != "void" || s[open + 2] != ")");
  for (std::size_t i = 0; has_parameters && i + 1 < starts.size(); ++i) {
    const declarator parameter = read_declarator(s, starts[i], false);
    std::string name = s.spell(parameter.name);
    if (name.empty()) s.insert_before(parameter.name.begin, name = " ferry_sim_parameter_" + std::to_string(i));
    const char* const dots = parameter.is_pack ? "..." : "";
    types.append(i == 0 ? "" : ", ").append("decltype(").append(name).append(")").append(dots);
    arguments.append(i == 0 ? "{" : ", {").append(name).append("}").append(dots);
  }
  // The runtime calls it through its address, so it must stay one function, with its own parameters.
#ifdef __clang__
  s.insert_before(marker, "__attribute__((noinline, used)) ");
#else
  s.insert_before(marker, "__attribute__((noipa)) ");
#endif
  // The empty asm keeps the call from becoming a jump, which would hide its caller.
  s.insert_after(body, "if (" + shim + "configured_launch != nullptr) {" + shim + "launch_configured<" + types + ">(" +
                           arguments + "); __asm__ volatile(\"\"); return; }");
  s.insert_before(s.partner(body), shim + "reach_end_of_kernel();");
}

}  // namespace ferry::sim::rewriter
