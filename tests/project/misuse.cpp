// With MISUSE defined, each marked line must fail to compile with the one error that its comment gives.

#include <ferry/ferry.cuh>

#include <string>
#include <vector>

void copy_async(void*, const void*, std::size_t, ferry::stream_ref);

void misuse(ferry::device_buffer<float>& floats, ferry::stream_ref s) {
  std::vector<float> host;
  ferry::copy_async(host, floats, s);
  {
    using namespace ferry;
    using namespace std;
    copy(host.data(), host.data() + 1, host.data() + 1);  // still the standard's
    copy_async(host.data(), floats.data(), 4, s);         // and the program's own
  }
  void* const untyped = floats.data();
  ferry::copy(host, std::span{static_cast<float*>(untyped), host.size()});  // as the error below advises
#ifdef MISUSE
  ferry::copy_async(host, untyped, 3);  // error: a void. to elements of type T as std::span.static_cast<T.>.pointer
  std::vector<int> ints;
  std::vector<std::string> strings;
  ferry::copy(ints, floats);                                        // error: same element type, or use ferry::convert
  ferry::copy(strings, strings);                                    // error: must be trivially copyable
  ferry::copy(floats, std::as_const(host));                         // error: must not be const
  ferry::copy_async(std::vector<float>(3), floats, s);              // error: an owning temporary
  ferry::copy_async(floats, ferry::pinned_buffer<float>(3), s, s);  // error: an owning temporary
  ferry::fill_async(std::vector<char>(3), 0, s);                    // error: an owning temporary
  const ferry::pin_guard pin{std::vector<float>(3)};                // error: an owning temporary
  ferry::convert(strings, floats);                                  // error: convert takes double, float
  ferry::convert(ints, std::as_const(host));                        // error: must not be const
  ferry::convert_async(std::vector<int>(3), floats, s);             // error: an owning temporary
  ferry::on_completion(s, [](const std::string&) {});               // error: the callback must take nothing
  ferry::keep_alive(host, s);                                       // error: pass it with std::move
#endif
}

template <std::size_t Rank>
using view = cuda::std::mdspan<float, cuda::std::dextents<int, Rank>>;

void beyond_limits(ferry::stream_ref s) {
  ferry::copy_async(view<8>{}, view<8>{}, s);
#ifdef MISUSE
  ferry::copy_async(view<9>{}, view<9>{}, s);     // error: rank must be 8 at most
  ferry::copy_async(view<2>{}, view<3>{}, s);     // error: must have the same rank
  ferry::copy(view<1>{}, std::vector<float>(1));  // error: an owning temporary
  const ferry::halo_shape<4> shape;               // error: a halo has 1 to 3 dimensions
#endif
}
