# Gives Doxygen the public part of a header, with the same line numbers. It relies on the format check, by which
# namespaces and classes begin and end in column 0.

{
  sub(/::inline FERRY_DETAIL_RELEASE/, "")
  line[NR] = $0
}

/^\/\// && !comment_start { comment_start = NR }

# A namespace `detail` is left out, apart from the base classes that give public classes their members.
/^namespace (.*::)?detail(::.*)? [{]$/ && !in_detail { in_detail = NR }
in_detail && /^class [a-z_]+_base .*[{]$/ {
  in_base = 1
  for (i = NR - 1; line[i] != ""; i--) hidden[i] = 0
}
in_detail && !in_base { hidden[NR] = 1 }
/^};/ { in_base = 0 }
in_detail && /^namespace .*[{]$/ { depth++ }
in_detail && /^}  \/\/ namespace/ && !--depth {
  hidden[in_detail] = hidden[NR] = 0
  in_detail = 0
}

# Only ferry derives from its classes, and a defaulted copy or move has no name to explain.
/^ protected:/ { line[NR] = " private:" }
/&\) (noexcept )?= default;$/ && !/operator(==|<=>)/ && line[NR - 1] !~ /\/\/\// { hidden[NR] = 1 }

# Doxygen 1.9 asks for no comment on a concept, an empty class or an enumerator. An unknown command makes it complain.
function lacks_comment(at) { return $0 !~ /\/\/\/</ && line[at - 1] !~ /^ *\/\/\// }
/^concept |^(class|struct) .*[{]};/ && lacks_comment(line[NR - 1] ~ /^template / ? NR - 1 : NR) {
  line[NR] = "/** \\" $1 "_lacks_a_comment */ " $0
}
/^ *enum .*[{]$/ { in_enum = 1 }
/};/ { in_enum = 0 }
in_enum && /^ +[a-z_0-9]+( = .*)?,?( |$)/ && !/^ *enum / && lacks_comment(NR) || /^ *enum .*};/ {
  line[NR] = "/** \\enumerator_lacks_a_comment */ " $0
}

# Doxygen says nothing of what is in a file or a namespace that has no comment, so each gets one. A file's is the first
# comment ahead of its namespaces that stands alone.
/^namespace / { has_namespace = 1 }
/^namespace .*[{]$/ && !in_detail { line[NR] = "/** The namespace `" $2 "`. */ " $0 }
$0 == "#pragma once" && FILENAME !~ /\/detail\// { line[NR] = "/** \\file */" }
$0 == "" && comment_start && !has_namespace && !has_file_comment++ && FILENAME !~ /\/detail\// {
  for (i = comment_start; i < NR; i++) line[i] = "/" line[i]
  line[comment_start - 1] = "/// \\file"
}
!/^\/\// { comment_start = 0 }

END {
  for (i = 1; i <= NR; i++) print hidden[i] ? "" : line[i]
}
