#pragma once

#include <ferry/multi/detail/shards.hpp>
#include <ferry/multi/pipeline_options.hpp>
#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/event.hpp>

#include <array>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// What `inputs` and `outputs` return: where the ranges are, and their element types.
template <bool Writes, class... Elements>
struct pipeline_ends {
  std::array<pipeline_array, sizeof...(Elements)> arrays;
};

template <class Range>
pipeline_array array_of(Range& range, const char* role) {
  const byte_range bytes = raw_bytes(range, role);
  return {bytes.data(), static_cast<std::size_t>(std::size(range)), sizeof(typed_element_t<Range>)};
}

/// `arrays` are the inputs, then the outputs.
FERRY_DETAIL_API void submit(const group& gpus, std::span<const pipeline_array> arrays, std::size_t input_count,
                             chunk_function compute, const pipeline_options& options, engine& via);

template <class... Elements, class Function, std::size_t... Index>
auto with_spans(Function& function, std::index_sequence<Index...>) {
  return [&function](const chunk& part, function_ref<std::byte*(std::size_t)> place) {
    function(chunk{part}, std::span<Elements>{reinterpret_cast<Elements*>(place(Index)), part.size}...);
  };
}

}  // namespace detail

/// The ranges that a pipeline reads. It refers to them, so none may be an owning temporary.
template <memory_range... Ranges>
auto inputs(Ranges&&... ranges) {
  static_cast<void>((detail::check_elements<detail::element_t<Ranges>, detail::typed_element_t<Ranges>>() && ...));
  static_cast<void>(detail::check_outlive_call<Ranges...>());
  return detail::pipeline_ends<false, detail::typed_element_t<Ranges>...>{{detail::array_of(ranges, "an input")...}};
}

/// The ranges that a pipeline writes. One may also be an input.
template <memory_range... Ranges>
auto outputs(Ranges&&... ranges) {
  static_cast<void>((detail::check_elements<detail::typed_element_t<Ranges>, detail::element_t<Ranges>>() && ...));
  static_cast<void>(detail::check_outlive_call<Ranges...>());
  return detail::pipeline_ends<true, detail::typed_element_t<Ranges>...>{{detail::array_of(ranges, "an output")...}};
}

/// Cuts ranges of equal size into chunks, and for each calls `function(chunk, input spans..., output spans...)`, which
/// queues work on `chunk.stream` that fills the outputs. The spans are device memory, valid for that work only.
/// Uploads, that work and downloads overlap on every GPU. The calls are made on this thread, in order.
///
/// Starts after earlier work on the group's streams, and returns when all outputs have arrived. If anything throws,
/// work in flight finishes before the exception reaches the caller. Chunks go to the members in turn, so each member's
/// results are the same on every run. Their memory comes from ferry's pool, which keeps it until `trim_pool`.
template <class... In, class... Out, class Function>
void pipeline(const group& gpus, const detail::pipeline_ends<false, In...>& in,
              const detail::pipeline_ends<true, Out...>& out, Function&& function, const pipeline_options& options = {},
              engine& via = default_engine()) {
  constexpr std::size_t count = sizeof...(In) + sizeof...(Out);
  constexpr bool fits = std::is_invocable_v<Function&, chunk, std::span<const In>..., std::span<Out>...>;
  static_assert(count != 0, "ferry: a pipeline needs an input or an output");
  static_assert(fits,
                "ferry: the function must take a chunk, a span of const for each input, and a span for each output");
  if constexpr (count != 0 && fits) {
    std::array<detail::pipeline_array, count> arrays{};
    for (std::size_t i = 0; i != count; ++i)
      arrays[i] = i < in.arrays.size() ? in.arrays[i] : out.arrays[i - in.arrays.size()];
    const auto compute = detail::with_spans<const In..., Out...>(function, std::make_index_sequence<count>{});
    detail::submit(gpus, arrays, sizeof...(In), compute, options, via);
  }
}

/// Runs a pipeline with the default options, through `via`.
/// A template, so that braces are never taken for an engine.
template <class... In, class... Out, class Function, std::same_as<engine> Engine>
void pipeline(const group& gpus, const detail::pipeline_ends<false, In...>& in,
              const detail::pipeline_ends<true, Out...>& out, Function&& function, Engine& via) {
  ferry::pipeline(gpus, in, out, function, {}, via);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/pipeline.ipp>
#endif
