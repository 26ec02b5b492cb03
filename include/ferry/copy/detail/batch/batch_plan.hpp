#pragma once

#include <ferry/copy/detail/batch/batch_group.hpp>
#include <ferry/copy/detail/batch/batch_locator.hpp>
#include <ferry/engine/detail/planning/planner.hpp>

#include <functional>
#include <tuple>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void require_sound(const piece& each) {
  byte_count(each.bytes, 1);
  require_addressable(each.src, each.bytes, "the source");
  require_addressable(each.dst, each.bytes, "the destination");
  require_disjoint(each.src, each.bytes, each.dst, each.bytes);
}

/// Checks the pieces of one call, merges runs, and sorts them into groups by route. Queues nothing.
class batch_plan {
 public:
  /// `streams` are those of the call, and last until the plan is complete.
  void start(engine_state& engine, std::span<const bound_stream> streams) {
    engine_ = &engine;
    streams_ = streams;
    locator_.clear();
    links_.clear();
    shifts_.clear();
    group_numbers_.clear();
    used_groups_ = 0;
  }

  /// This loop is most of what a call costs the host.
  void add_pieces(std::span<const piece> pieces) {
    located from;
    located to;
    batch_group* group = nullptr;
    piece_run run;
    for (const piece& each : pieces) {
      const piece_run next{reinterpret_cast<std::uintptr_t>(each.src), reinterpret_cast<std::uintptr_t>(each.dst),
                           each.bytes};
      if (next.bytes == 0) continue;
      const bool overlaps = next.src - next.dst < next.bytes || next.dst - next.src < next.bytes;
      if (overlaps || !still_in(from, next.src, next.bytes) || !still_in(to, next.dst, next.bytes)) [[unlikely]] {
        const auto number = static_cast<std::size_t>(&each - pieces.data());
        const auto [src, dst] = checked(each, number);
        if (src.memory != from.memory || dst.memory != to.memory) {
          if (group != nullptr) group->add_run(run.src, run.dst, run.bytes);
          group = &group_for(*src.memory, *dst.memory, "piece", number);
          from = src;
          to = dst;
          run = next;
          continue;
        }
      }
      if (next.src == run.src + run.bytes && next.dst == run.dst + run.bytes) {
        run.bytes += next.bytes;
      } else {
        group->add_run(run.src, run.dst, run.bytes);
        run = next;
      }
    }
    if (group != nullptr) group->add_run(run.src, run.dst, run.bytes);
  }

  /// Where a range that has been checked lives. An error names it as `what` and `number`.
  template <class NextTouched = std::identity>
  located locate(const void* data, std::size_t bytes, const char* what, std::size_t number,
                 NextTouched next_touched = {}) {
    return naming(what, number,
                  [&, this] { return locator_.locate(reinterpret_cast<std::uintptr_t>(data), bytes, next_touched); });
  }

  /// Valid until the next call.
  batch_group& group_for(const allocation& from, const allocation& to, const char* what, std::size_t number) {
    const batch_route route = naming(what, number, [&, this] { return route_for(from, to); });
    if (used_groups_ != 0 && groups().back().route() == route) return groups().back();  // most calls have one
    const group_key key{from.file, to.file, route.src_shift, route.dst_shift};
    for (auto [alike, end] = group_numbers_.equal_range(key); alike != end; ++alike) {
      if (groups_[alike->second].route() == route) return groups_[alike->second];
    }
    if (used_groups_ == groups_.size()) groups_.emplace_back();
    group_numbers_.emplace(key, used_groups_);
    groups_[used_groups_].reset(route);
    return groups_[used_groups_++];
  }

  [[nodiscard]] std::span<batch_group> groups() { return {groups_.data(), used_groups_}; }

 private:
  /// What can make routes many: their files and their shifts. Those that agree in these are few.
  using group_key = std::tuple<const void*, const void*, std::uintptr_t, std::uintptr_t>;

  struct piece_run {
    std::uintptr_t src = 0;
    std::uintptr_t dst = 0;
    std::size_t bytes = 0;
  };

  /// Whether a range is quickly seen to be in the same memory as `known`. Pageable memory has no extent to tell it by.
  [[nodiscard]] bool still_in(const located& known, std::uintptr_t address, std::size_t bytes) const {
    if (known.covers(address, bytes)) return true;
    const located& hint = locator_.hint_for(address);
    return hint.memory == known.memory && hint.covers(address, bytes);
  }

  [[gnu::noinline]] std::pair<located, located> checked(const piece& each, std::size_t number) {
    naming("piece", number, [&] { require_sound(each); });
    return {locate(each.src, each.bytes, "piece", number), locate(each.dst, each.bytes, "piece", number)};
  }

  batch_route route_for(const allocation& from, const allocation& to) {
    const device first_gpu = streams_.empty() ? device{no_gpu} : streams_.front().gpu;
    const used_ends used{from, to, first_gpu};
    const auto plan = [&, this] { return plan_kernel_route(*engine_, used, streams_); };
    const bool between_gpus = used.src.gpu != used.dst.gpu && !used.src.on_host() && !used.dst.on_host();
    batch_route route{between_gpus ? remembered(links_, {&from, &to}, plan) : plan()};
    if (!route.how.is_unstaged() || !route.how.touches_host()) return route;
    const bool uploads = used.src.on_host();
    const device gpu =
        route.how.worker_for(first_gpu.get() != no_gpu ? first_gpu : (uploads ? used.dst : used.src).gpu);
    const std::uintptr_t shift = (uploads ? route.src_shift : route.dst_shift) = shift_of(uploads ? from : to, gpu);
    if (shift != 0) route.how.only_on = gpu;
    return route;
  }

  std::uintptr_t shift_of(const allocation& pinned, device gpu) {
    return remembered(shifts_, {&pinned, gpu}, [&] {
      const std::byte* const seen = device_address(reinterpret_cast<void*>(pinned.inside), context_of(gpu));
      return reinterpret_cast<std::uintptr_t>(seen) - pinned.inside;
    });
  }

  template <class Map, class Ask>
  static typename Map::mapped_type remembered(Map& answers, const typename Map::key_type& question, Ask ask) {
    const auto known = answers.find(question);
    return (known != answers.end() ? known : answers.emplace(question, ask()).first)->second;
  }

  engine_state* engine_ = nullptr;
  std::span<const bound_stream> streams_;
  batch_locator locator_;
  std::pmr::unsynchronized_pool_resource nodes_{std::pmr::new_delete_resource()};
  std::pmr::map<std::pair<const allocation*, const allocation*>, routing> links_{&nodes_};
  std::pmr::map<std::pair<const allocation*, device>, std::uintptr_t> shifts_{&nodes_};
  std::pmr::multimap<group_key, std::size_t> group_numbers_{&nodes_};

  std::vector<batch_group> groups_;
  std::size_t used_groups_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
