#pragma once

// Names and source lines for reports, from the toolchain's addr2line. It is slow, and runs only for a report.

#include <span>
#include <string>

namespace ferry::sim::detail {

/// The function that starts at `entry`, or its address if the program has no symbols.
std::string function_name(const void* entry);

/// "file:line" for the innermost of these return addresses that is in the program's own code, rather than in ferry's
/// or the system's. If there is none, the innermost that has a line.
std::string own_line(std::span<void* const> returns);

/// The call of a shared MPI library that this thread is in, with the program's line. Empty if there is none.
std::string current_mpi_call();

}  // namespace ferry::sim::detail
