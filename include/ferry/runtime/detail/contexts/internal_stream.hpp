#pragma once

#include <ferry/runtime/detail/contexts/bound_stream.hpp>
#include <ferry/runtime/detail/contexts/owned.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A non-blocking stream of ferry's own. It is made in the owner of `where`, so it outlives a green context.
class internal_stream : public bound_stream {
 public:
  explicit internal_stream(const context& where, int priority = 0)
      : bound_stream{owning_context::of(where)}, handle_{create_stream(*this, priority)} {
    stream = handle_.get();
  }

  [[nodiscard]] const owning_context& owner() const { return handle_.get_deleter().where; }

 private:
  owned_stream handle_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
