#pragma once

#include <ferry/runtime/detail/contexts/owned.hpp>
#include <ferry/runtime/detail/failures/ledger.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

struct stream_owner {
  ~stream_owner() {
    clean_up_quietly([&, this] {
      if (ledger::instance().empty() || handle.get_deleter().where.has_ended()) return;
      const bound_stream ending{handle.get_deleter().where, handle.get()};
      if (!ending.capturing()) ledger::instance().forget(witness::of(ending));
    });
  }

  owned_stream handle;
};

}  // namespace detail

FERRY_DETAIL_API stream::stream(ferry::device gpu, stream_options options) {
  auto* const owner = new detail::stream_owner{detail::create_stream(detail::context_of(gpu), options.priority)};
  handle_ = {owner->handle.get(), gpu.get(), detail::opaque<>{owner}};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
