#pragma once

#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// An owner that is freed in the order of a stream says which by `freeing_stream(owner, keep_alive_tag{})`.
struct keep_alive_tag {};

/// Whether destroying an owner surely calls no CUDA. It then needs no context, which a reset might be tearing down.
template <class Owner>
inline constexpr bool is_plain_memory = std::is_same_v<Owner, std::string>;
template <class T>
inline constexpr bool is_plain_memory<std::vector<T>> = std::is_trivially_destructible_v<T>;
template <class T>
inline constexpr bool is_plain_memory<std::unique_ptr<T>> = std::is_trivially_destructible_v<std::remove_extent_t<T>>;

/// `take()` moves the owner out of the caller's hands. It is called only once nothing but queueing can fail.
FERRY_DETAIL_API void destroy_after(const bound_stream& until, bool needs_context,
                                    function_ref<std::shared_ptr<void>()> take);
/// Makes `order`, on which the owner is about to be freed, wait for `until`.
FERRY_DETAIL_API void free_after(const bound_stream& order, const bound_stream& until);

}  // namespace detail

/// Takes `owner`, and destroys it on a thread of ferry's soon after `stream` has passed all work queued so far.
/// Moving it must leave its elements where they are, as it does for a vector, a buffer or a smart pointer.
/// Unless it is a vector, string or `unique_ptr` of plain data, it is destroyed with the stream's GPU current, so do
/// not reset that GPU meanwhile.
/// One thread destroys all owners, so a slow destructor delays the others. If no thread can be started, the call waits
/// for the stream and destroys the owner itself.
/// A stream-ordered `device_buffer` is freed during the call instead, in its stream's order. Pass such a buffer by
/// itself: inside another owner it would be freed at an unknown time, when its stream may be gone.
template <class Owner>
void keep_alive(Owner&& owner, stream_ref stream) {
  static_assert(!std::is_lvalue_reference_v<Owner> && !std::is_const_v<Owner>,
                "ferry: keep_alive takes the owner over: pass it with std::move");
  const detail::bound_stream until = detail::bind(stream);
  until.refuse_capture("keep_alive");
  if constexpr (requires { freeing_stream(owner, detail::keep_alive_tag{}); }) {
    if (const auto order = freeing_stream(owner, detail::keep_alive_tag{})) {
      detail::free_after(*order, until);
      const std::remove_cvref_t<Owner> freed{std::forward<Owner>(owner)};
      return;
    }
  }
  detail::destroy_after(until, !detail::is_plain_memory<Owner>, [&]() -> std::shared_ptr<void> {
    return std::make_shared<std::remove_cvref_t<Owner>>(std::forward<Owner>(owner));
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/deferred_deleter.hpp>
#include <ferry/runtime/detail/marker.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void destroy_after(const bound_stream& until, bool needs_context,
                                    function_ref<std::shared_ptr<void>()> take) {
  deferred_deleter& deleter = deferred_deleter::instance();
  if (until.absent() || !deleter.is_running()) {
    until.sync();
    take();
    return;
  }
  const auto where = needs_context ? std::optional{owning_context::of(until)} : std::nullopt;
  const pushed_context pushed{until.handle};
  deleter.after_stream(take(), until, where);
}

FERRY_DETAIL_API void free_after(const bound_stream& order, const bound_stream& until) {
  order.refuse_capture("keep_alive");
  wait_for(order, until);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
