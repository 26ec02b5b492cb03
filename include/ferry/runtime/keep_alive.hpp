#pragma once

#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// Whether destroying an owner surely calls no CUDA. It then needs no context, which a reset might be tearing down.
template <class Owner>
inline constexpr bool is_plain_memory = std::is_same_v<Owner, std::string>;
template <class T>
inline constexpr bool is_plain_memory<std::vector<T>> = std::is_trivially_destructible_v<T>;
template <class T>
inline constexpr bool is_plain_memory<std::unique_ptr<T>> = std::is_trivially_destructible_v<std::remove_extent_t<T>>;

/// `take()` moves the owner out of the caller's hands. It is called only once nothing but queueing can fail. `order` is
/// the stream on which the owner is freed without blocking, if it has one.
FERRY_DETAIL_API void destroy_after(stream_ref stream, const bound_stream* order, bool needs_context,
                                    function_ref<opaque<>()> take);

}  // namespace detail

/// Takes `owner`, and destroys it on a thread of ferry's soon after `stream` has passed all work queued so far.
/// Moving it must leave its elements where they are, as it does for a vector, a buffer or a smart pointer.
/// Unless it is a vector, string or `unique_ptr` of plain data, it is destroyed with the stream's GPU current, so do
/// not reset that GPU meanwhile.
/// Owners are destroyed one at a time, so a slow destructor delays the others. If no thread can be started, the call
/// waits for the stream and destroys the owner itself. A stream-ordered `device_buffer` is freed during the call
/// instead, in its stream's order. Pass such a buffer by itself: inside another owner it would be freed at an unknown
/// time, when its stream may be gone.
template <class Owner>
void keep_alive(Owner&& owner, stream_ref stream) {
  static_assert(!std::is_lvalue_reference_v<Owner> && !std::is_const_v<Owner>,
                "ferry: keep_alive takes the owner over: pass it with std::move");
  const detail::bound_stream* order = nullptr;
  if constexpr (requires { freeing_stream(owner, detail::keep_alive_tag{}); })
    order = freeing_stream(owner, detail::keep_alive_tag{});
  detail::destroy_after(stream, order, !detail::is_plain_memory<Owner>,
                        [&] { return detail::opaque<>{new std::remove_cvref_t<Owner>(std::forward<Owner>(owner))}; });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/keep_alive.ipp>
#endif
