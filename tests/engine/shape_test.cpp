// A shape that is new to the engine, in one class.

#include <ferry/engine/detail/executing/in_order.hpp>

#include "support/core.hpp"

namespace ferry::test {
namespace {

/// Uploads the bytes 0, 1, 2 and so on.
class counting_leg final : public detail::leg {
 public:
  counting_leg(engine& via, std::span<std::uint8_t> dst)
      : leg{detail::plan_route(detail::state_of(via), {{}, detail::allocation_of(dst.data(), dst.size())}), dst.size()},
        dst_{dst.data()} {}

  [[nodiscard]] detail::trace_label label() const override { return detail::label_of("count", how.path, bytes); }

  void assign_to_cpu(const detail::host_job&, detail::host_side& work) const override {
    work.assign([](std::size_t offset, std::size_t size, std::byte* slot) {
      for (std::size_t i = 0; i < size; ++i) slot[i] = static_cast<std::byte>((offset + i) % 251);
    });
  }

  void move_packed(const detail::packed_slot& slot) const override {
    slot.copy(reinterpret_cast<std::byte*>(dst_) + slot.offset, nullptr, slot.bytes);
  }

  void move_on_gpu(const detail::bound_stream&) const override { throw std::logic_error{"no GPU reaches its source"}; }

 private:
  std::uint8_t* dst_;
};

}  // namespace

TEST_CASE("a new shape is staged in stream order, blocking or not") {
  need_gpus();
  engine via{cramped};
  const stream s{device{0}};
  bytes expected(staged_size);
  for (std::size_t at = 0; at < expected.size(); ++at) expected[at] = at % 251;
  for (const detail::completion returns : {detail::completion::finished, detail::completion::queued}) {
    memory dst{{storage::plain}, staged_size};
    dst.set_in_order(0, s);
    detail::execute(detail::state_of(via), counting_leg{via, dst.subspan(0, dst.size())},
                    detail::bound_order{{s, returns}});
    if (returns == detail::completion::queued) s.sync();
    CHECK(first_difference(dst.read(), expected) == nowhere);
  }
}

}  // namespace ferry::test
