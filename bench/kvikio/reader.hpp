#pragma once

#include <functional>
#include <string>

#include "support/workspace.hpp"

namespace ferry::bench {

/// Reads a file from `offset` on into `dst` with KvikIO, on `threads` threads. Empty if KvikIO was not found.
std::function<void()> kvikio_reader(const std::string& path, std::size_t offset, byte_span dst, unsigned int threads);

}  // namespace ferry::bench
