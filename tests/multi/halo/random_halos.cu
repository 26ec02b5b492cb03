#include "halo_grid.hpp"

namespace ferry::test {
namespace {

template <std::size_t Rank>
void check_random_halo(dice& roll, engine& via) {
  halo_shape<Rank> grid{.reach = static_cast<halo_reach>(roll.between(0, 2))};
  std::array<std::vector<std::ptrdiff_t>, Rank> starts;
  std::size_t members = 1;
  for (std::size_t r = 0; r < Rank; ++r) {
    grid.parts[r] = roll.between(1, std::min<std::ptrdiff_t>(Rank == 1 ? 5 : 3, 8 / members));
    grid.width[r] = roll.between(0, Rank == 3 ? 2 : 5);
    grid.periodic[r] = !roll.one_in(3);
    members *= grid.parts[r];
    // Parts are uneven, and some are empty or narrower than the halo.
    starts[r] = {0};
    while (starts[r].size() <= grid.parts[r]) {
      starts[r].push_back(starts[r].back() +
                          roll.between(starts[r].size() == 1 ? 1 : 0, Rank == 3 && simulated ? 4 : 24));
    }
  }
  const group gpus = group_of(members);
  const auto arrange = [&](const auto& extents) { return roll.shape_with(extents); };
  split_field<double, Rank> pressure{gpus, grid, starts, 1, arrange};
  split_field<std::uint8_t, Rank> mask{gpus, grid, starts, 2, arrange};
  CAPTURE(grid.parts, grid.width, grid.periodic, grid.reach, starts, via.options().peer);
  halo_plan plan{gpus, grid, {pressure.views, mask.views}, via};
  step_and_sync(plan, gpus);
  REQUIRE(pressure.first_wrong() == nowhere);
  REQUIRE(mask.first_wrong() == nowhere);
}

TEST_CASE("random halos are filled as a look-up of each ghost cell would fill them") {
  need_gpus();
  engine automatic{small_engine()};
  engine staged{small_engine(peer_policy::staged)};
  dice roll{3 + devices().size()};
  for (int round = 0; round < (simulated ? 2 : 40); ++round) {
    for (const auto check : {check_random_halo<1>, check_random_halo<2>, check_random_halo<3>}) {
      check(roll, roll.one_in(3) ? staged : automatic);
    }
  }
}

TEST_CASE("a halo plan takes more fields than one launch can name") {
  need_gpus();
  const group gpus = group_of(1);
  constexpr std::ptrdiff_t fields = 150;
  constexpr std::ptrdiff_t cells = 3000;
  constexpr std::ptrdiff_t width = 1100;
  // The fields are interleaved, as the members of an array of structures are.
  bytes expected = pattern(fields * cells, 1);
  const memory block{{storage::plain}, expected};
  std::vector<decltype(shape<1>{}.view<std::uint8_t>(nullptr))> views;
  views.reserve(fields);
  for (std::ptrdiff_t i = 0; i < fields; ++i)
    views.push_back(shape<1>{{cells}, {fields}, i}.view<std::uint8_t>(block.data()));
  halo_plan plan{gpus, halo_shape<1>{{1}, {width}, {true}}, std::vector<halo_field>(views.begin(), views.end())};
  step_and_sync(plan, gpus);
  constexpr std::ptrdiff_t period = (cells - 2 * width) * fields;
  for (std::ptrdiff_t at = width * fields - 1; at >= 0; --at) expected[at] = expected[at + period];
  for (std::ptrdiff_t at = (cells - width) * fields; at < cells * fields; ++at) expected[at] = expected[at - period];
  CHECK(first_difference(block.read(), expected) == nowhere);
}

}  // namespace
}  // namespace ferry::test
