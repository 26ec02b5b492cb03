#pragma once

#include <ferry/engine/engine.hpp>
#include <ferry/multi/detail/halo/halo_job.hpp>
#include <ferry/multi/detail/halo/halo_network.hpp>
#include <ferry/multi/group.hpp>
#include <ferry/multi/halo_field.hpp>
#include <ferry/multi/halo_shape.hpp>

// What a halo plan calls, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

class halo_exchange;

/// The axes that it lacks have one part and no ghosts.
template <std::size_t Rank>
halo_shape<3> in_three_axes(const halo_shape<Rank>& shape) {
  halo_shape<3> padded{{1, 1, 1}, {}, {}, shape.reach};
  for (std::size_t along = 0; along < Rank; ++along) {
    padded.parts[along] = shape.parts[along];
    padded.width[along] = shape.width[along];
    padded.periodic[along] = shape.periodic[along];
  }
  return padded;
}

FERRY_DETAIL_API opaque<halo_exchange> build_halo(const group& gpus, const halo_shape<3>& shape, std::size_t rank,
                                                  std::span<const halo_field> fields, const halo_kernel_handle& kernel,
                                                  engine& via, opaque<halo_network> network = {});
FERRY_DETAIL_API void start_step(halo_exchange* plan);
FERRY_DETAIL_API void join_step(halo_exchange* plan);
FERRY_DETAIL_API void rebind_fields(halo_exchange* plan, std::span<const halo_field> fields);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/halo.ipp>
#endif
