// Every verb on every kind of memory, at either end. `cudaMemcpy` says what is right.

#include "memory_kinds.cuh"
#include "verbs.cuh"

namespace ferry::test {
namespace {

struct allowed {
  bool read;
  bool write;
};

allowed ask_cuda(const memory_kind_case& kind, std::span<std::uint8_t> range) {
  if (kind.expected != verdict::as_cuda) return {kind.expected != verdict::refuses, kind.expected != verdict::refuses};
  const memory other{{storage::plain}, range.size()};
  const auto copies = [&](void* dst, const void* src) {
    const cudaError_t status = cudaMemcpy(dst, src, range.size(), cudaMemcpyDefault);
    static_cast<void>(cudaGetLastError());
    REQUIRE((status == cudaSuccess || status == cudaErrorInvalidValue));
    REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
    return status == cudaSuccess;
  };
  return {copies(other.data(), range.data()), copies(range.data(), other.data())};
}

/// Whether the verb was refused. It must then have written nothing, and otherwise be exact.
bool is_refused(const any_verb& verb, fixture& r) {
  try {
    const bool exact = verb.works(r);
    CHECK(exact);
    return false;
  } catch (const std::invalid_argument& error) {
    r.gpus.sync();
    CHECK(r.all.as_expected());
    UNSCOPED_INFO(error.what());
    return true;
  }
}

void check_every_verb_on(const memory_kind_case& kind, const foreign_memory& made, allowed cuda, fixture& r) {
  const auto is_inside = [&](const void* data) {
    return reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(made.range.data()) <
           made.range.size();
  };
  for (const any_verb& verb : every_verb()) {
    CAPTURE(verb.name);
    // A conversion's narrower end is half as long, and may miss what is wrong with the range.
    const bool narrows = verb.change.src_bytes > verb.change.dst_bytes;
    if (verb.change.run != nullptr && !cuda.read && is_inside((narrows ? r.dst : r.src).data())) continue;
    bool should_work = true;
    bool may_be_refused = false;
    for (const piece& each : verb.moves ? verb.moves(r) : std::vector<piece>{{nullptr, r.src.data()}}) {
      should_work = should_work && (cuda.read || !is_inside(each.src)) && (cuda.write || !is_inside(each.dst));
      if (kind.expected != verdict::from_gpu || !is_inside(each.dst)) continue;
      may_be_refused = !verb.moves || r.src.where().on_host() || r.src.where().gpu != 0;
    }
    const bool refused = is_refused(verb, r);
    if (!may_be_refused) CHECK(refused != should_work);
    CHECK(cudaGetLastError() == cudaSuccess);
  }
}

void check_kinds(const std::function<bool(const memory_kind_case&)>& chosen, const std::vector<place>& partners) {
  std::size_t checked = 0;
  for (const memory_kind_case& kind : memory_kind_list{}) {
    if (!chosen(kind)) continue;
    CAPTURE(kind.name);
    const foreign_memory made = kind.make();
    const allowed cuda = ask_cuda(kind, made.range);
    if (kind.name.ends_with("too long")) REQUIRE(!(cuda.read || cuda.write));
    for (const place& partner : partners) {
      CAPTURE(partner);
      fixture from_it{{{kind.lies}, partner}, made.range.size(), made};
      check_every_verb_on(kind, made, cuda, from_it);
      fixture to_it{{partner, {kind.lies}}, made.range.size(), {}, made};
      check_every_verb_on(kind, made, cuda, to_it);
    }
    ++checked;
  }
  CHECK(checked != 0);
}

}  // namespace

TEST_CASE("every verb is exact on every kind of memory that CUDA copies, and refuses the rest", "[alone]") {
  if (ran_alone()) return;
  std::vector<place> partners{{storage::pageable}, {storage::pinned}, {storage::plain}};
  std::size_t turn = 0;
  std::size_t turns = 1;
#ifdef FERRY_SIMULATED
  sim::use_node(sim::node{.gpus = {{}, {}}, .allocations_touch = true}.connect(0, 1));
  turn = sim::seed(), turns = 3;  // three seeds in a row share the kinds between them
#endif
  need_host_mappings();
  if (last_gpu() > 0) partners.push_back({storage::plain, 1});
  check_kinds([&](const memory_kind_case&) { return turn++ % turns == 0; }, partners);
}

#ifdef FERRY_SIMULATED
TEST_CASE("every verb takes registered memory by either address where the two differ", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}}, .registered_memory_has_alias = true}.connect(0, 1));
  const auto chosen = [](const memory_kind_case& kind) {
    return kind.name.starts_with("the GPU's address") || kind.name.starts_with("under guards");
  };
  check_kinds(chosen, {{storage::pageable}, {storage::plain, 0}, {storage::plain, 1}});
}

TEST_CASE("mappings on another GPU are touched only over a link that carries data", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}}}.connect(0, 1, 0, true));
  const foreign_memory both = map_granules({{.gpu = 0, .to_all = true}, {.gpu = 1, .to_all = true}});
  const bytes sent(both.range.size());
  check_throws_saying<std::invalid_argument>([&] { ferry::copy(sent, both.range); }, {"mapped on GPU 1", "lost data"});
  CHECK_THROWS_AS(ferry::fill(both.range, 1), std::invalid_argument);
}

TEST_CASE("a copy goes to a stream of the GPU that may touch the memory", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  modelled_memory all;
  const memory& src = all.add({storage::pinned}, map_granules({host_mapping(may::write, may::nothing)}));
  const memory& dst = all.add({storage::pinned}, granule);
  ferry::copy(src, dst, stream{device{1}});
  all.expect(std::array{piece{src.data(), dst.data(), granule}});
  CHECK(all.as_expected());
}
#endif

}  // namespace ferry::test
