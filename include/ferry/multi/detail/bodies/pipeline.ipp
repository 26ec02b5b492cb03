#pragma once

#include <ferry/multi/detail/pipeline/pipeline_run.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void submit(const group& gpus, std::span<const pipeline_array> arrays, std::size_t input_count,
                             chunk_function compute, const pipeline_options& options, engine& via) {
  pipeline_run{gpus, arrays, input_count, options, state_of(via)}.run(compute);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
