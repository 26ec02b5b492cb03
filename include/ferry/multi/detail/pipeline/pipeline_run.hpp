#pragma once

#include <ferry/engine/detail/executing/executor.hpp>
#include <ferry/engine/detail/executing/flat_leg.hpp>
#include <ferry/multi/detail/collectives/shard_list.hpp>
#include <ferry/multi/detail/pipeline/pipeline_member.hpp>
#include <ferry/multi/pipeline_options.hpp>

#include <deque>
#include <limits>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A pipeline with its types taken off. Chunks go to the members in turn, so a run is the same every time.
class pipeline_run {
 public:
  /// `arrays` are the inputs, then the outputs.
  pipeline_run(const group& gpus, std::span<const pipeline_array> arrays, std::size_t input_count,
               const pipeline_options& options, engine_state& engine)
      : gpus_{gpus}, arrays_{arrays}, input_count_{input_count}, options_{options}, engine_{engine} {
    state_of(gpus);
    for (std::size_t i = 0; i < arrays.size(); ++i) require_fit(i);
  }

  void run(chunk_function compute) {
    if (total() == 0) return;
    const std::size_t room = room_for_each_member();
    plan(room);
    borrowed<pipeline_members> workers{gpus_};
    const std::unique_ptr<pipeline_members, release_memory> in_use{&*workers};
    watch result;
    executor runner{engine_, "pipeline", workers->streams, completion::finished, result, carriers::many};
    runner.end_burst();
    // Any member's earlier work may still be writing an input.
    for (const bound_stream& member : state_of(gpus_).members) member.sync();
    const auto files = [&, this](function_ref<void(const leg&)> visit) {
      for (std::size_t i = 0; i < arrays_.size(); ++i) visit(flat_leg{{}, routing{.files = file_of(i)}});
    };
    runner.execute(files, [&, this] {
      allocate(*workers);
      feed(*workers, compute, runner, result);
      runner.skip_wait();
    });
  }

 private:
  struct pipeline_members {
    explicit pipeline_members(const std::vector<bound_stream>& members) : streams{members} {
      for (const bound_stream& member : members) {
        for (const bound_stream& helper : all.emplace_back(member).helpers()) streams.push_back(helper);
      }
    }

    std::deque<pipeline_member> all;
    std::vector<bound_stream> streams;  // theirs and their helpers'
  };

  struct release_memory {
    void operator()(pipeline_members* workers) const noexcept {
      for (pipeline_member& each : workers->all) each.release();
    }
  };

  [[nodiscard]] std::size_t total() const { return arrays_.front().size; }
  [[nodiscard]] std::size_t chunk_count() const { return divide_up(total(), plan_.chunk_size); }

  [[nodiscard]] std::byte* in_slot(std::byte* slot, std::size_t array) const {
    return slot + slot_bytes(arrays_.first(array), plan_.chunk_size);
  }

  [[nodiscard]] std::string name_of(std::size_t index) const {
    return index < input_count_ ? text("input ", index) : text("output ", index - input_count_);
  }

  /// An output may be an input, element for element: each chunk is read before it is written.
  void require_fit(std::size_t index) const {
    const auto bytes = [&, this](std::size_t i) {
      return byte_range{arrays_[i].data, arrays_[i].size * arrays_[i].element_bytes};
    };
    if (arrays_[index].size != total()) {
      reject("sizes differ: ", name_of(0), " has ", total(), " elements and ", name_of(index), " has ",
             arrays_[index].size);
    }
    if (total() != 0) require_reachable(allocation_of(bytes(index).data(), bytes(index).size()), index >= input_count_);
    for (std::size_t other = 0; index >= input_count_ && other < index; ++other) {
      const bool same = bytes(other).data() == bytes(index).data() && bytes(other).size() == bytes(index).size();
      if (!same || other >= input_count_) require_apart(bytes(other), bytes(index));
    }
  }

  /// Throws now what the route of a later chunk would.
  void require_reachable(const allocation& array, bool is_output) const {
    for (const bound_stream& member : state_of(gpus_).members) {
      const allocation slot = plain_memory_of(member.gpu);
      require_proven_holders(engine_, is_output ? used_ends{slot, array}.dst : used_ends{array, slot}.src);
    }
  }

  [[nodiscard]] file_ends file_of(std::size_t array) const {
    const auto address = reinterpret_cast<std::uintptr_t>(arrays_[array].data);
    open_file* const found = is_file_address(address) ? open_files::instance().at(address) : nullptr;
    return array < input_count_ ? file_ends{found, nullptr} : file_ends{nullptr, found};
  }

  /// Members on one GPU share its limit.
  [[nodiscard]] std::size_t room_for_each_member() const {
    if (options_.device_bytes == 0) return std::numeric_limits<std::size_t>::max();
    const std::vector<bound_stream>& members = state_of(gpus_).members;
    std::ptrdiff_t crowd = 1;
    for (const bound_stream& member : members) {
      const auto beside = [&](const bound_stream& other) { return other.gpu == member.gpu; };
      crowd = std::max(crowd, std::count_if(members.begin(), members.end(), beside));
    }
    return options_.device_bytes / static_cast<std::size_t>(crowd);
  }

  void plan(std::size_t room) {
    plan_ = plan_chunks(arrays_, gpus_.size(), options_.chunk_size, room);
    if (plan_.slots != 0) return;
    reject("device_bytes is ", options_.device_bytes, ", which leaves a member ", room, ", but a chunk of ",
           plan_.chunk_size, " elements needs ", slot_bytes(arrays_, plan_.chunk_size));
  }

  /// Makes do with less if a GPU is nearly full.
  void allocate(pipeline_members& workers) {
    while (true) {
      const std::size_t bytes_each = slot_bytes(arrays_, plan_.chunk_size);
      try {
        for (std::size_t i = 0; i < std::min(gpus_.size(), chunk_count()); ++i) {
          workers.all[i].allocate(plan_.slots, bytes_each);
        }
        return;
      } catch (const out_of_memory&) {
        release_memory{}(&workers);
        for (const bound_stream& each : workers.streams) each.sync();
        plan_ = plan_chunks(arrays_, gpus_.size(), options_.chunk_size, plan_.slots * bytes_each / 2);
        if (plan_.slots == 0) throw;
      }
    }
  }

  void feed(pipeline_members& workers, chunk_function compute, executor& runner, watch& result) {
    const std::size_t members = gpus_.size();
    const std::size_t in_flight = plan_.slots * members;
    const auto retire = [&, this](std::size_t index) {
      const marker& left = workers.all[index % members].left(index / members);
      help_until(engine_, workers.all[index % members].member(), [&] { return left.reached(); });
      left.sync();
      result.throw_failure();
      if (options_.progress) options_.progress(std::min((index + 1) * plan_.chunk_size, total()), total());
    };
    for (std::size_t index = 0; index < chunk_count() + in_flight; ++index) {
      if (index >= in_flight) retire(index - in_flight);
      if (index < chunk_count()) queue(workers.all[index % members], index, compute, runner);
    }
  }

  void queue(pipeline_member& worker, std::size_t index, chunk_function compute, executor& runner) {
    const std::size_t offset = index * plan_.chunk_size;
    const chunk part{worker.member().stream, worker.member().gpu, offset, std::min(plan_.chunk_size, total() - offset),
                     index % gpus_.size()};
    const std::size_t turn = index / gpus_.size();
    std::byte* const slot = worker.slot(turn);
    for (std::size_t i = 0; i < input_count_; ++i) runner.run(leg_of(i, part, slot), worker.up(turn));
    wait_for(worker.member(), worker.up(turn));
    {
      const pushed_context current{worker.member().handle};
      compute(part, [&, this](std::size_t array) { return in_slot(slot, array); });
    }
    wait_for(worker.down(turn), worker.member());
    for (std::size_t i = input_count_; i < arrays_.size(); ++i) runner.run(leg_of(i, part, slot), worker.down(turn));
    worker.left(turn).record(worker.down(turn));
  }

  [[nodiscard]] flat_leg leg_of(std::size_t index, const chunk& part, std::byte* slot) const {
    const pipeline_array& array = arrays_[index];
    std::byte* src = array.data + part.offset * array.element_bytes;
    std::byte* dst = in_slot(slot, index);
    if (index >= input_count_) std::swap(src, dst);
    return {engine_, {src, dst, part.size * array.element_bytes}};
  }

  const group& gpus_;
  std::span<const pipeline_array> arrays_;
  std::size_t input_count_;
  const pipeline_options& options_;
  engine_state& engine_;
  chunk_plan plan_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
