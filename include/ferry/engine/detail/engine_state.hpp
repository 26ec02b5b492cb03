#pragma once

#include <ferry/engine/detail/attachments.hpp>
#include <ferry/engine/detail/executing/background_turn.hpp>
#include <ferry/engine/detail/executing/route_tally.hpp>
#include <ferry/engine/detail/executing/side_streams.hpp>
#include <ferry/engine/detail/peers/peer_links.hpp>
#include <ferry/engine/detail/staging/stager.hpp>
#include <ferry/engine/options.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What an `engine` holds.
struct engine_state : attachments {
  explicit engine_state(const engine_options& chosen) : options{validated(chosen)}, staging{options} {}

  engine_options options;
  route_tally tally;

  peer_links links;
  side_streams sides;
  background_turn background;
  stager staging;  // last, so that it is the first to go, and waits for the transfers that use the rest
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
