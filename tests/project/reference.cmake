# Doxygen finds a comment on every public name, and knows every name in docs/reference.md.
cmake_minimum_required(VERSION 3.25)

# Runs it with the project's settings and these further ones. Leaves `status` and `complaints`.
function(run_doxygen settings)
  file(WRITE "${WORK_DIR}/Doxyfile" "@INCLUDE = cmake/Doxyfile\nOUTPUT_DIRECTORY = \"${WORK_DIR}\"\n${settings}\n")
  execute_process(COMMAND "${DOXYGEN}" "${WORK_DIR}/Doxyfile" WORKING_DIRECTORY "${SOURCE_DIR}" RESULT_VARIABLE status
                  ERROR_VARIABLE complaints)
  return(PROPAGATE status complaints)
endfunction()

file(REMOVE_RECURSE "${WORK_DIR}")

# First it is shown each kind of name with no comment, so that it cannot be blind to one.
file(WRITE "${WORK_DIR}/probe/bare.hpp" [[
#pragma once

#define FERRY_BARE_MACRO 1

namespace ferry::inline FERRY_DETAIL_RELEASE::added {

template <class T>
void bare_function(T value);

struct bare_type {
  int size;  ///< Has a comment.
};

struct empty {};

template <class T>
concept bare = true;

/// Has a comment.
struct options {
  int bare_member = 0;
};

/// Has a comment.
enum class kind {
  plain,  ///< Has a comment.
  bare,
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::added
]])
run_doxygen("INPUT = \"${WORK_DIR}/probe\"\nHTML_OUTPUT = probe_html")
foreach(expected FERRY_BARE_MACRO bare_function bare_type bare_member concept_lacks struct_lacks enumerator_lacks)
  if(status EQUAL 0 OR NOT complaints MATCHES "${expected}")
    message(FATAL_ERROR "Doxygen gave ${status}, and did not complain of ${expected}:\n${complaints}")
  endif()
endforeach()

run_doxygen("GENERATE_TAGFILE = \"${WORK_DIR}/names.xml\"")
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${complaints}")
endif()

file(READ "${WORK_DIR}/names.xml" known)
file(STRINGS "${SOURCE_DIR}/docs/reference.md" rows REGEX "include/ferry/")
string(REGEX MATCHALL "[a-z_0-9]+`" names "${rows}")
list(TRANSFORM names REPLACE "`" "")
foreach(name copy ${names})
  if(NOT known MATCHES "<name>(ferry::[a-z:]*::|ferry::)?${name}</name>")
    message(SEND_ERROR "docs/reference.md has ${name}, which Doxygen did not find")
  endif()
endforeach()
