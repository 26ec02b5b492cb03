#pragma once

#include <ferry/multi/detail/collectives/copy_list.hpp>
#include <ferry/multi/detail/halo/halo_geometry.hpp>
#include <ferry/multi/detail/halo/halo_moves.hpp>
#include <ferry/multi/detail/halo/halo_remote.hpp>

#include <map>

// The streams and buffers of a halo plan. Within a GPU, ghost cells are copied straight from their owners. Between
// two GPUs, all that one sends the other is packed into one message, which travels as a block of a collective does, or
// as a message between ranks.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

class halo_exchange {
 public:
  /// `network` is null for a plan within one process.
  halo_exchange(std::vector<bound_stream> members, const halo_shape<3>& shape, std::size_t rank,
                std::span<const halo_field> fields, const halo_kernel_handle& kernel, engine_state& engine,
                opaque<halo_network> network)
      : engine_{engine}, members_{std::move(members)}, arrays_{rank, members_}, remote_{std::move(network)} {
    on_all_ranks(remote_.network(), [&, this] { arrays_.bind(fields); });
    const halo_census blocks{remote_.network(), shape, members_, arrays_};
    on_all_ranks(remote_.network(), [&, this] {
      const halo_grid grid{shape, rank, blocks.size()};
      origins_.resize(arrays_.all().size());
      for (const bound_stream& member : members_)
        sites_.try_emplace(member.gpu, member, engine.options.background, origins_);
      for (std::size_t field = 0; field < fields.size(); ++field) {
        for_each_ghost_box(grid, blocks.arrays_of(field), field,
                           [&, this](std::size_t from, std::size_t to, const layout_pair& ends) {
                             // The numbers of other ranks' blocks wrap, or run past the group.
                             const std::size_t sender = from - blocks.first_own();
                             const std::size_t receiver = to - blocks.first_own();
                             if (sender < members_.size() && receiver < members_.size())
                               return add(field, sender, receiver, ends);
                             if (sender < members_.size())
                               add_remote(field, sender, blocks.place_of(to), true, ends.src);
                             if (receiver < members_.size())
                               add_remote(field, receiver, blocks.place_of(from), false, ends.dst);
                           });
      }
      prepare(kernel);
    });
  }
  halo_exchange(const halo_exchange&) = delete;
  halo_exchange& operator=(const halo_exchange&) = delete;

  void rebind(std::span<const halo_field> fields) { arrays_.rebind(fields); }

  void start() {
    if (started_) throw std::logic_error{"ferry: a halo step was started before the last one was joined"};
    const trace_range traced{
        [&, this] { return trace_label{"halo step", ghost_bytes_, "group of ", members_.size()}; }};
    watch result;
    executor runner{engine_, "halo step", members_, completion::queued, result, carriers::many};
    if (!remote_.empty()) runner.refuse_capture("a halo step between ranks");
    capture_ = runner.capture();
    if (capture_.has_value() != is_planned_for_graph_) plan_messages(capture_.has_value());
    copies_->admit(runner);
    for (std::size_t i = 0; i < arrays_.all().size(); ++i) origins_[i] = arrays_.all()[i].origin;
    runner.execute([](function_ref<void(const leg&)>) {}, [&, this] { queue_step(runner); });
    started_ = true;
    awaits_ranks_ = !remote_.empty();
  }

  void join() {
    if (!started_) throw std::logic_error{"ferry: there is no halo step to join"};
    watch result;
    executor runner{engine_, "halo step", members_, completion::queued, result, carriers::many};
    for (const bound_stream& member : members_) {
      if (member.capture_id() != capture_) member.refuse_capture("the join of a halo step that was started elsewhere");
    }

    first_failure failure;
    if (std::exchange(awaits_ranks_, false)) failure.attempt([&, this] { unpack_from_ranks(runner); });
    for (const bound_stream& member : members_) rejoin(member);
    started_ = false;
    failure.rethrow();
  }

 private:
  /// One GPU's part, for all the members that it holds.
  struct site {
    // Its kernels go ahead of the blocks that the interior's kernel has yet to start, or nothing would overlap.
    site(const context& where, bool background, const std::vector<std::uintptr_t>& origins)
        : stream{where, background ? 0 : highest_priority},
          pack{"packing", where.gpu, origins},
          local{"halo", where.gpu, origins, true},
          unpack{"unpacking", where.gpu, origins},
          unpack_remote{"unpacking", where.gpu, origins} {}

    internal_stream stream;
    marker point{stream};  // for a member to wait for, outside a capture
    halo_moves pack;
    halo_moves local;
    halo_moves unpack;
    halo_moves unpack_remote;
  };

  struct message {
    site* from;
    site* to;
    std::size_t origin;  // the outbox's; the inbox's is the next
    std::size_t bytes = 0;
    device_block outbox{};
    device_block inbox{};  // freed first, which waits for the copy
  };

  void add(std::size_t field, std::size_t from_member, std::size_t to_member, const layout_pair& ends) {
    site& from = sites_.at(members_[from_member].gpu);
    site& to = sites_.at(members_[to_member].gpu);
    const std::size_t src = arrays_.index(field, from_member);
    const std::size_t dst = arrays_.index(field, to_member);
    const std::size_t alignment = arrays_.alignment(field);
    ghost_bytes_ += ends.src.bytes();
    if (&from == &to && engine_.options.peer != peer_policy::staged) return to.local.add(ends, src, dst, alignment);

    message& carrier = message_between(from, to);
    const layout packed = ends.src.packed_at(carrier.bytes);
    from.pack.add(fused({ends.src, packed}), src, carrier.origin, alignment);
    to.unpack.add(fused({packed, ends.dst}), carrier.origin + 1, dst, alignment);
    carrier.bytes += round_up(packed.bytes(), widest_unit);
  }

  /// Both ranks see the same boxes in the same order, and so agree on where each lies in the message.
  void add_remote(std::size_t field, std::size_t member, halo_census::place other, bool sends, const layout& cells) {
    site& own = sites_.at(members_[member].gpu);
    halo_remote::message& carrier = remote_.between(own.stream, other, sends, origins_);
    const layout packed = cells.packed_at(carrier.bytes);
    const std::size_t array = arrays_.index(field, member);
    carrier.bytes += round_up(packed.bytes(), widest_unit);
    if (sends) return own.pack.add(fused({cells, packed}), array, carrier.origin, arrays_.alignment(field));
    own.unpack_remote.add(fused({packed, cells}), carrier.origin, array, arrays_.alignment(field));
    ghost_bytes_ += packed.bytes();
  }

  /// Runs one kind of moves on every GPU that has any.
  void run_all(executor& runner, halo_moves site::* which) const {
    for (const auto& [gpu, at] : sites_) {
      if ((at.*which).bytes != 0) runner.run(at.*which, at.stream);
    }
  }

  void unpack_from_ranks(executor& runner) {
    runner.end_burst();
    remote_.wait();
    run_all(runner, &site::unpack_remote);
  }

  message& message_between(site& from, site& to) {
    for (message& known : messages_) {
      if (known.from == &from && known.to == &to) return known;
    }
    origins_.resize(origins_.size() + 2);
    return messages_.emplace_back(message{&from, &to, origins_.size() - 2});
  }

  /// Does now whatever the first step would otherwise have to allocate or wait for.
  void prepare(const halo_kernel_handle& kernel) {
    std::vector<bound_stream> streams;
    for (auto& [gpu, at] : sites_) {
      for (halo_moves* moves : {&at.pack, &at.local, &at.unpack, &at.unpack_remote}) moves->prepare(kernel, at.stream);
      if (!messages_.empty()) load_builds(at.stream, &copies_kernel_handle::own_kind);
      streams.push_back(at.stream);
    }
    remote_.allocate(origins_);
    for (message& each : messages_) {
      each.outbox = {each.bytes, each.from->stream};
      each.inbox = {each.bytes, each.to->stream};
      origins_[each.origin] = address_at(each.outbox.get());
      origins_[each.origin + 1] = address_at(each.inbox.get());
    }
    // In each turn every GPU sends to a different one.
    const auto turn_of = [&, this](const message& each) {
      return std::pair{(number_of(*each.to) + sites_.size() - number_of(*each.from)) % sites_.size(),
                       each.from->stream.gpu};
    };

    std::sort(messages_.begin(), messages_.end(),
              [&](const message& a, const message& b) { return turn_of(a) < turn_of(b); });

    copies_ = std::make_unique<flat_copies>(streams);
    stream_set& tied = copies_->streams();
    plan_messages(false);
    tied.run_tied(false, [&, this] {
      for (const step& each : copies_->steps())
        run_on_route(engine_, *each.what, tied.stream(each.carrier), completion::queued);
    });
    for (const auto& [gpu, at] : sites_) {
      at.stream.sync();
      const marker spare_for_forks_and_joins{at.stream};
    }
  }

  [[nodiscard]] std::size_t number_of(const site& at) const {
    return static_cast<std::size_t>(std::distance(sites_.begin(), sites_.find(at.stream.gpu)));
  }

  void plan_messages(bool for_graph) {
    is_planned_for_graph_.reset();
    copies_->reset(engine_, std::nullopt, for_graph);
    for (const message& each : messages_) {
      copies_->add({{pointer_to(origins_[each.origin]), each.bytes}, number_of(*each.from)},
                   {{pointer_to(origins_[each.origin + 1]), each.bytes}, number_of(*each.to)});
    }
    copies_->plan(false);
    is_planned_for_graph_ = for_graph;
  }

  /// Every wait is for work of this step that is queued already, so one queue could run it all, and a graph hold it.
  void queue_step(executor& runner) try {
    for (const bound_stream& member : members_) wait_for(sites_.at(member.gpu).stream, member);
    run_all(runner, &site::pack);
    if (!remote_.empty()) runner.end_burst();
    remote_.start();
    runner.run(copies_->steps(), copies_->streams());
    run_all(runner, &site::local);
    run_all(runner, &site::unpack);
  } catch (...) {
    runner.end_burst();
    // Some of the work may be queued, and the members' streams are what tells the caller when the arrays are free.
    for (const bound_stream& member : members_) clean_up_quietly([&, this] { rejoin(member); });
    remote_.give_up();
    throw;
  }

  void rejoin(const bound_stream& member) {
    site& at = sites_.at(member.gpu);
    if (capture_) return wait_for(member, at.stream);
    at.point.record(at.stream, false);
    at.point.hold_back(member);
  }

  engine_state& engine_;
  std::vector<bound_stream> members_;
  halo_arrays arrays_;
  std::map<device, site> sites_;
  std::vector<message> messages_;

  std::unique_ptr<flat_copies> copies_;  // of those, between the sites
  std::optional<bool> is_planned_for_graph_;
  std::vector<std::uintptr_t> origins_;        // of the arrays, then of the messages
  std::optional<unsigned long long> capture_;  // that the step was started in
  std::size_t ghost_bytes_ = 0;
  bool started_ = false;
  bool awaits_ranks_ = false;
  halo_remote remote_;  // last, so that its messages end before the streams do
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
