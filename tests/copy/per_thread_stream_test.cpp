#include "copy/default_stream.hpp"

TEST_CASE("stream 0 is the thread's own in a file that is compiled so") {
  ferry::test::check_stream_zero_is(cudaStreamPerThread);
}
