#include "copy/default_stream.hpp"

TEST_CASE("stream 0 is the legacy stream in an ordinary file") { ferry::test::check_stream_zero_is(cudaStreamLegacy); }
