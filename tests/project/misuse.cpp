// With MISUSE defined, each marked line must fail to compile with the one error that its comment gives.

#include <ferry/ferry.hpp>

#include <string>
#include <vector>

void misuse(ferry::device_buffer<float>& floats, ferry::stream_ref s) {
  std::vector<float> host;
  ferry::copy_async(host, floats, s);
#ifdef MISUSE
  std::vector<int> ints;
  std::vector<std::string> strings;
  ferry::copy(ints, floats);                                        // error: must have the same element type
  ferry::copy(strings, strings);                                    // error: must be trivially copyable
  ferry::copy(floats, std::as_const(host));                         // error: must not be const
  ferry::copy_async(std::vector<float>(3), floats, s);              // error: an owning temporary
  ferry::copy_async(floats, ferry::pinned_buffer<float>(3), s, s);  // error: an owning temporary
  ferry::fill_async(std::vector<char>(3), 0, s);                    // error: an owning temporary
  const ferry::pin_guard pin{std::vector<float>(3)};                // error: an owning temporary
  ferry::keep_alive(host, s);                                       // error: pass it with std::move
#endif
}
