#pragma once

// Every verb that moves data, in each of its forms. A new one that is listed here is held to all tests of this folder.

#include <cuda_bf16.h>

#include <functional>

#include "fixture.cuh"

namespace ferry::test {

enum class form {
  queued,
  blocking,
  no_stream,  // blocking, after the default stream
};

struct any_verb {
  std::string name;
  form how;
  std::function<void(fixture&)> call;
  /// What it should do, as plain copies. Null for a fill.
  std::function<std::vector<piece>(fixture&)> moves;
  bool on_group = false;
  detail::element_change change{};  // of a conversion, which has one move

  static constexpr std::uint8_t fill_value = 0x5A;

  [[nodiscard]] bool blocks() const { return how != form::queued; }

  /// Does to the model what the verb does to the memory.
  void expect(fixture& r) const {
    if (change.run != nullptr) return r.all.expect(moves(r).front(), change);
    moves ? r.all.expect(moves(r)) : r.all.expect_filled(r.src, fill_value);
  }

  /// Runs it to its end on fresh bytes. That also loads its kernels, pins its staging memory and proves its links.
  [[nodiscard]] bool works(fixture& r) const {
    r.all.refill();
    call(r);
    if (!blocks()) r.gpus.sync();
    expect(r);
    return r.all.as_expected();
  }
};

class verb_list : public std::vector<any_verb> {
 public:
  verb_list() {
    add_flat();
    add_batch("few pieces", 3);
    add_batch("many pieces", detail::most_carried + 8);
    add_blocks();
    add_strided("narrow rows", fixture::narrow_pitch);
    add_strided("wide rows", fixture::wide_pitch);
    add_conversion<float, __nv_bfloat16>("narrowing", false);
    add_conversion<__nv_bfloat16, float>("widening", true);
    const std::size_t between_two_ends = size();
    add_fans();
    add_exchanges();
    add_splits();
    add_pipeline();
    add_prefetcher();
    add_halo();
    for (any_verb& verb : std::span{*this}.subspan(between_two_ends)) verb.on_group = true;
  }

 private:
  using range = std::span<std::uint8_t>;
  using pieces = std::vector<piece>;
  using action = std::function<void(fixture&)>;
  using effect = std::function<pieces(fixture&)>;
  using matrix = cuda::std::mdspan<std::uint8_t, cuda::std::dextents<std::size_t, 2>, cuda::std::layout_stride>;

  void add(const std::string& name, const effect& moves, const action& queued, const action& blocking,
           const action& no_stream = {}) {
    if (queued) push_back({name + ", async", form::queued, queued, moves});
    if (blocking) push_back({name + ", blocking", form::blocking, blocking, moves});
    if (no_stream) push_back({name + ", with no stream", form::no_stream, no_stream, moves});
  }

  static range half(const memory& of, std::size_t which) { return of.subspan(which * of.size() / 2, of.size() / 2); }
  static piece move(range from, range to) { return {from.data(), to.data(), from.size()}; }
  static range whole(const memory& of) { return of.subspan(0, of.size()); }
  static pieces end_to_end(fixture& r) { return {move(whole(r.src), whole(r.dst))}; }

  static matrix rows_in(const memory& of, std::size_t pitch, std::size_t width) {
    return {of.data(), {matrix::extents_type{of.size() / pitch, width}, cuda::std::array<std::size_t, 2>{pitch, 1}}};
  }

  void add_flat() {
    add(
        "copy", end_to_end, [](fixture& r) { ferry::copy_async(r.src, r.dst, r.s(), r.via); },
        [](fixture& r) { ferry::copy(r.src, r.dst, r.s(), r.via); },
        [](fixture& r) { ferry::copy(r.src, r.dst, r.via); });
    add("copy with two streams", end_to_end,
        [](fixture& r) { ferry::copy_async(r.src, r.dst, r.s(), r.gpus.stream(1), r.via); }, {});
    add(
        "fill", {}, [](fixture& r) { ferry::fill_async(r.src, any_verb::fill_value, r.s(), r.via); },
        [](fixture& r) { ferry::fill(r.src, any_verb::fill_value, r.s(), r.via); },
        [](fixture& r) { ferry::fill(r.src, any_verb::fill_value, r.via); });
  }

  void add_batch(const std::string& of, std::size_t count) {
    const auto list = [count](fixture& r) {
      const std::size_t cell = r.size / count;
      pieces all;
      for (std::size_t i = 0; i < count; ++i) {
        all.push_back({r.src.data() + i * cell, r.dst.data() + (count - 1 - i) * cell, cell - 1});
      }
      return all;
    };
    add(
        "batch of " + of, list, [=](fixture& r) { ferry::copy_batch_async(list(r), r.s(), r.via); },
        [=](fixture& r) { ferry::copy_batch(list(r), r.s(), r.via); },
        [=](fixture& r) { ferry::copy_batch(list(r), r.via); });
    add("batch of " + of + " with two streams", list,
        [=](fixture& r) { ferry::copy_batch_async(list(r), r.s(), r.gpus.stream(1), r.via); }, {});
  }

  void add_blocks() {
    using indices = std::vector<int>;
    constexpr std::size_t per_layer = 4;
    const auto layers = [](fixture& r) {
      return std::vector<block_layer>{{half(r.src, 0), half(r.dst, 0)}, {half(r.src, 1), half(r.dst, 1)}};
    };
    const auto options = [](fixture& r) { return block_options{.block_bytes = r.size / 2 / per_layer}; };
    const auto moves = [=](fixture& r) {
      const std::size_t block = options(r).block_bytes;
      pieces all;
      for (const block_layer& layer : layers(r)) {
        for (std::size_t i = 1; i < per_layer; ++i) {
          all.push_back({&layer.src()[i * block], &layer.dst()[(per_layer - i) * block], block});
        }
      }
      return all;
    };
    add(
        "blocks", moves,
        [=](fixture& r) {
          ferry::copy_blocks_async(layers(r), indices{1, 2, 3}, indices{3, 2, 1}, options(r), r.s(), r.via);
        },
        [=](fixture& r) {
          ferry::copy_blocks(layers(r), indices{1, 2, 3}, indices{3, 2, 1}, options(r), r.s(), r.via);
        },
        [=](fixture& r) { ferry::copy_blocks(layers(r), indices{1, 2, 3}, indices{3, 2, 1}, options(r), r.via); });
    const auto plan = [=](fixture& r) { return block_plan{layers(r), options(r), r.via}; };
    add(
        "planned blocks", moves, [=](fixture& r) { plan(r).copy_async({1, 2, 3}, {3, 2, 1}, r.s()); }, {},
        [=](fixture& r) { plan(r).copy({1, 2, 3}, {3, 2, 1}); });
    add("blocks with events", moves,
        [=](fixture& r) {
          block_options given = options(r);
          const detail::pushed_context current{detail::bind(r.s()).handle};
          const std::array arrived{event{r.gpus.device(0)}, event{r.gpus.device(0)}};
          const std::array events{arrived[0].get(), arrived[1].get()};
          given.layer_done = events;
          ferry::copy_blocks_async(layers(r), {1, 2, 3}, {3, 2, 1}, given, r.s(), r.via);
        },
        {});
    add("blocks with two streams", moves,
        [=](fixture& r) {
          ferry::copy_blocks_async(layers(r), indices{1, 2, 3}, indices{3, 2, 1}, options(r), r.s(), r.gpus.stream(1),
                                   r.via);
        },
        {});
  }

  void add_strided(const std::string& of, std::size_t pitch) {
    const std::size_t width = pitch - 4;
    const auto view = [=](const memory& in) { return rows_in(in, pitch, width); };
    const auto moves = [=](fixture& r) {
      pieces all;
      for (std::size_t at = 0; at < r.size; at += pitch) all.push_back({r.src.data() + at, r.dst.data() + at, width});
      return all;
    };
    add(
        of, moves, [=](fixture& r) { ferry::copy_async(view(r.src), view(r.dst), r.s(), r.via); },
        [=](fixture& r) { ferry::copy(view(r.src), view(r.dst), r.s(), r.via); },
        [=](fixture& r) { ferry::copy(view(r.src), view(r.dst), r.via); });
    add(of + " with two streams", moves,
        [=](fixture& r) { ferry::copy_async(view(r.src), view(r.dst), r.s(), r.gpus.stream(1), r.via); }, {});
  }

  /// As many aligned numbers as there is room for floats, at the end of the memory.
  template <class T>
  static std::span<T> numbers_in(const memory& of) {
    const std::size_t count = of.size() / sizeof(float) - 1;
    return {reinterpret_cast<T*>(detail::round_down(detail::address_at(of.data() + of.size()), sizeof(T))) - count,
            count};
  }

  template <class From, class To>
  void add_conversion(const std::string& name, bool on_two_streams) {
    const auto from = [](fixture& r) { return numbers_in<From>(r.src); };
    const auto to = [](fixture& r) { return numbers_in<To>(r.dst); };
    const effect moves = [=](fixture& r) { return pieces{{from(r).data(), to(r).data(), from(r).size_bytes()}}; };
    if (on_two_streams) {
      add(
          name, moves, [=](fixture& r) { ferry::convert_async(from(r), to(r), r.s(), r.gpus.stream(1), r.via); }, {},
          [=](fixture& r) { ferry::convert(from(r), to(r), r.via); });
    } else {
      add(
          name, moves, [=](fixture& r) { ferry::convert_async(from(r), to(r), r.s(), r.via); },
          [=](fixture& r) { ferry::convert(from(r), to(r), r.s(), r.via); });
    }
    for (any_verb& verb : std::span{*this}.last(2))
      verb.change = detail::change_on_cpu<detail::format_of<From>, detail::format_of<To>>();
  }

  static std::vector<range> senders(fixture& r) { return {half(r.src, 0), half(r.by_dst, 0)}; }
  static std::vector<range> receivers(fixture& r) { return {whole(r.by_src), whole(r.dst)}; }
  static std::vector<range> half_receivers(fixture& r) { return {half(r.by_src, 0), half(r.dst, 0)}; }

  void add_fans() {
    const auto scattered = [](fixture& r) {
      return pieces{move(half(r.src, 0), half(r.by_src, 0)), move(half(r.src, 1), half(r.dst, 0))};
    };
    add(
        "scatter", scattered, [](fixture& r) { ferry::scatter_async(r.src, half_receivers(r), r.s(), r.gpus, r.via); },
        [](fixture& r) { ferry::scatter(r.src, half_receivers(r), r.gpus, r.via); });
    const auto gathered = [](fixture& r) {
      return pieces{move(senders(r)[0], half(r.dst, 0)), move(senders(r)[1], half(r.dst, 1))};
    };
    add(
        "gather", gathered, [](fixture& r) { ferry::gather_async(senders(r), r.dst, r.gpus, r.gpus.stream(1), r.via); },
        [](fixture& r) { ferry::gather(senders(r), r.dst, r.gpus, r.via); });
    const auto to_all = [](fixture& r) { return pieces{move(whole(r.src), whole(r.by_src)), end_to_end(r)[0]}; };
    add(
        "broadcast", to_all, [](fixture& r) { ferry::broadcast_async(r.src, receivers(r), r.gpus, r.via); },
        [](fixture& r) { ferry::broadcast(r.src, receivers(r), r.gpus, r.via); });
  }

  void add_exchanges() {
    const auto between_all = [](bool in_parts) {
      return [in_parts](fixture& r) {
        const std::size_t block = r.size / (in_parts ? 4 : 2);
        pieces all;
        for (const std::size_t from : {0, 1}) {
          for (const std::size_t to : {0, 1}) {
            all.push_back({&senders(r)[from][in_parts ? to * block : 0], &receivers(r)[to][from * block], block});
          }
        }
        return all;
      };
    };
    add(
        "all_gather", between_all(false),
        [](fixture& r) { ferry::all_gather_async(senders(r), receivers(r), r.gpus, r.via); },
        [](fixture& r) { ferry::all_gather(senders(r), receivers(r), r.gpus, r.via); });
    const auto counts = [](fixture& r) { return std::vector<std::size_t>(4, r.size / 4); };
    add(
        "all_to_all", between_all(true),
        [=](fixture& r) { ferry::all_to_all_async(senders(r), half_receivers(r), counts(r), r.gpus, r.via); },
        [](fixture& r) { ferry::all_to_all(senders(r), half_receivers(r), r.gpus, r.via); });
    const auto in_columns = [](const std::vector<range>& shards, std::size_t which) {
      const std::size_t size = shards[0].size() / 2;
      return std::array{shards[0].subspan(which * size, size), shards[1].subspan(which * size, size)};
    };
    const auto shuffled = [=](fixture& r) {
      pieces all;
      for (std::size_t i = 0; i < 8; ++i) {
        const std::size_t column = i / 4, from = i / 2 % 2, to = i % 2;
        all.push_back({&in_columns(senders(r), column)[from][to * r.size / 8],
                       &in_columns(receivers(r), column)[to][from * r.size / 8], r.size / 8});
      }
      return all;
    };
    const auto shuffles = [=](bool blocks) {
      return [=](fixture& r) {
        const std::array ends{in_columns(senders(r), 0), in_columns(receivers(r), 0), in_columns(senders(r), 1),
                              in_columns(receivers(r), 1)};
        const std::vector<shuffle_column> columns{{ends[0], ends[1]}, {ends[2], ends[3]}};
        const std::vector<int> rows(4, static_cast<int>(r.size / 8));
        blocks ? ferry::shuffle(columns, rows, r.gpus, r.via) : ferry::shuffle_async(columns, rows, r.gpus, r.via);
      };
    };
    add("shuffle", shuffled, shuffles(false), shuffles(true));
  }

  void add_splits() {
    constexpr std::size_t pitch = fixture::wide_pitch;
    const auto view = [](const memory& in) { return rows_in(in, pitch, pitch); };
    const auto by_columns = [](bool scatters) {
      return [scatters](fixture& r) {
        constexpr std::size_t width = pitch / 2;
        pieces all;
        for (std::size_t i = 0; i < r.size / width; ++i) {
          std::uint8_t* const in_shard = r.parts.shard(i % 2).data_handle() + i / 2 * width;
          all.push_back(scatters ? piece{r.src.data() + i * width, in_shard, width}
                                 : piece{in_shard, r.dst.data() + i * width, width});
        }
        return all;
      };
    };
    add(
        "scatter of an mdspan", by_columns(true),
        [=](fixture& r) { ferry::scatter_async(view(r.src), r.parts, r.s(), r.gpus, r.via); },
        [=](fixture& r) { ferry::scatter(view(r.src), r.parts, r.gpus, r.via); });
    add(
        "gather of an mdspan", by_columns(false),
        [=](fixture& r) { ferry::gather_async(r.parts, view(r.dst), r.gpus, r.via); },
        [=](fixture& r) { ferry::gather(r.parts, view(r.dst), r.gpus, r.via); });
  }

  void add_pipeline() {
    add("pipeline", end_to_end, {}, [](fixture& r) {
      const auto work = [](chunk k, std::span<const std::uint8_t> from, range to) {
        check_cuda(cudaMemcpyAsync(to.data(), from.data(), k.size, cudaMemcpyDefault, k.stream.get()), "the work");
      };
      pipeline(r.gpus, inputs(r.src), outputs(r.dst), work, {.chunk_size = r.size / 2}, r.via);
    });
  }

  void add_prefetcher() {
    add("prefetcher", end_to_end, {}, [](fixture& r) {
      for (const std::size_t member : {0, 1}) detail::bind(r.gpus.stream(member)).refuse_capture("the test's wait");
      r.gpus.sync();
      if (!r.batches) r.batches.emplace(r.size, r.s(), prefetcher_options{}, r.via);
      while (!r.batches->empty()) static_cast<void>(r.batches->pop());  // the last call failed
      r.batches->push(r.src);
      ferry::copy(r.batches->pop(), r.dst, r.s(), r.via);
    });
  }

  /// A ring of two blocks. They are the ends of the route, as far as those are not on the host.
  void add_halo() {
    constexpr std::size_t width = KiB;
    using line = cuda::std::mdspan<std::uint8_t, cuda::std::dextents<std::size_t, 1>>;
    const auto blocks = [](fixture& r) {
      return std::array{line{(r.src.where().on_host() ? r.by_src : r.src).data(), r.size},
                        line{(r.dst.where().on_host() ? r.by_dst : r.dst).data(), r.size}};
    };
    const auto moves = [=](fixture& r) {
      pieces all;
      for (const std::size_t i : {0, 1}) {
        std::uint8_t* const own = blocks(r)[i].data_handle();
        std::uint8_t* const other = blocks(r)[1 - i].data_handle();
        all.push_back({other + r.size - 2 * width, own, width});
        all.push_back({other + width, own + r.size - width, width});
      }
      return all;
    };
    const auto step = [=](fixture& r) {
      const halo_shape<1> ring{.parts = {2}, .width = {width}, .periodic = {true}};
      const auto arrays = blocks(r);
      if (!r.halo) r.halo = halo_plan{r.gpus, ring, {arrays}, r.via};
      if (r.in_halo_step) r.halo->join();  // the last one failed
      r.in_halo_step = false;
      r.halo->start();
      r.in_halo_step = true;
      const auto join = [&] { r.halo->join(), r.in_halo_step = false; };
      try {
        join();
      } catch (const cuda_error&) {
        detail::clean_up_quietly(join);  // or the step would race with what the test does next
        throw;
      }
    };
    add("halo step", moves, step, {});
  }
};

inline const verb_list& every_verb() {
  static const verb_list all;
  return all;
}

/// Checks each verb on `r`, and then calls `after`.
inline void check_every_verb(fixture& r, const std::function<void()>& after = [] {}) {
  for (const any_verb& verb : every_verb()) {
    CAPTURE(verb.name);
    CHECK(verb.works(r));
    after();
  }
}

/// One of each route, and a file at either end.
inline std::vector<route_case> routes_and_files() {
  std::vector<route_case> routes = route_cases();
  routes.insert(routes.end(), {{{storage::file}, {storage::plain}}, {{storage::plain}, {storage::file}}});
  return routes;
}

/// Those that need only `gpu`.
inline std::vector<route_case> routes_on(int gpu) {
  std::vector<route_case> routes = routes_and_files();
  std::erase_if(routes, [](const route_case& each) { return each.from.gpu != each.to.gpu; });
  for (route_case& each : routes) each.from.gpu = each.to.gpu = gpu;
  return routes;
}

/// Those of them on which the host's threads or memory take part.
inline std::vector<route_case> staged_routes_on(int gpu) {
  return {{{storage::pageable, gpu}, {storage::plain, gpu}},
          {{storage::plain, gpu}, {storage::pageable, gpu}},
          {{storage::pageable, gpu}, {storage::pinned, gpu}},
          {{storage::plain, gpu}, {storage::plain, gpu}, cramped_and_staged}};
}

}  // namespace ferry::test
