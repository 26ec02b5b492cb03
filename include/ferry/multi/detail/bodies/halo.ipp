#pragma once

#include <ferry/multi/detail/halo/halo_exchange.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API opaque<halo_exchange> build_halo(const group& gpus, const halo_shape<3>& shape, std::size_t rank,
                                                  std::span<const halo_field> fields, const halo_kernel_handle& kernel,
                                                  engine& via, opaque<halo_network> network) {
  return opaque<halo_exchange>(
      new halo_exchange{state_of(gpus).members, shape, rank, fields, kernel, state_of(via), std::move(network)});
}

inline halo_exchange& usable(halo_exchange* plan) {
  driver();  // throws in a forked child
  if (plan == nullptr) throw std::logic_error{"ferry: the halo plan has been moved from"};
  return *plan;
}

FERRY_DETAIL_API void start_step(halo_exchange* plan) { usable(plan).start(); }
FERRY_DETAIL_API void join_step(halo_exchange* plan) { usable(plan).join(); }
FERRY_DETAIL_API void rebind_fields(halo_exchange* plan, std::span<const halo_field> fields) {
  usable(plan).rebind(fields);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
