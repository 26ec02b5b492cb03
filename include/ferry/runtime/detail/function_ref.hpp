#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <type_traits>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

template <class Signature>
class function_ref;

/// Refers to a callable that outlives it, as `std::function_ref` does from C++26. It never allocates.
template <class Result, class... Args>
class function_ref<Result(Args...)> {
 public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Args...>
  function_ref(const Callable& callable) noexcept
      : callable_{&callable}, call_{[](const void* stored, Args... args) -> Result {
          return (*static_cast<const Callable*>(stored))(std::forward<Args>(args)...);
        }} {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
