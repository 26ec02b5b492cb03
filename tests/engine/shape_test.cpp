// A shape that is new to the engine, in one class, and whose workers can fail.

#include <ferry/copy/detail/flat_leg.hpp>

#include "support/core.hpp"

namespace ferry::test {
namespace {

/// Uploads the bytes 0, 1, 2 and so on, as if it read them from a file, and cannot read the one at `bad`.
class counting_leg final : public detail::leg {
 public:
  counting_leg(engine& via, std::span<std::uint8_t> dst, std::size_t bad)
      : leg{detail::plan_route(detail::state_of(via), {{}, detail::allocation_of(dst.data(), dst.size())}), dst.size()},
        dst_{dst.data()},
        bad_{bad} {}

  [[nodiscard]] detail::trace_label label() const override { return detail::label_of("count", how.path, bytes); }
  [[nodiscard]] std::shared_ptr<detail::first_failure> failures() const override { return failures_; }

  void assign_to_cpu(const detail::host_job&, detail::host_side& work) const override {
    work.assign([bad = bad_](std::size_t offset, std::size_t size, std::byte* slot) {
      if (bad - offset < size) throw std::runtime_error{"cannot read"};
      for (std::size_t i = 0; i < size; ++i) slot[i] = static_cast<std::byte>((offset + i) % 251);
    });
  }

  void move_packed(const detail::packed_slot& slot) const override {
    slot.copy(reinterpret_cast<std::byte*>(dst_) + slot.offset, nullptr, slot.bytes);
  }

  void move_on_gpu(const detail::bound_stream&) const override { throw std::logic_error{"no GPU reaches its source"}; }

 private:
  std::uint8_t* dst_;
  std::size_t bad_;
  std::shared_ptr<detail::first_failure> failures_ = std::make_shared<detail::first_failure>();
};

}  // namespace

TEST_CASE("a worker's failure is reported by its transfer, and the stream goes on") {
  need_gpus();
  constexpr std::size_t bad = staged_size - 100 * KiB;
  engine via{cramped};
  const stream s{device{0}};
  const memory dst{{storage::plain}, staged_size};
  const auto run = [&](const counting_leg& upload, detail::completion returns) {
    detail::execute(detail::state_of(via), upload, detail::bound_order{{s, returns}});
  };
  const auto count_spoilt = [&] {
    const bytes seen = dst.read();
    std::size_t wrong = 0;
    for (std::size_t at = 0; at < seen.size(); ++at) wrong += seen[at] != at % 251 && seen[at] != 0xff;
    CHECK(wrong == 0);
    return static_cast<std::size_t>(std::ranges::count(seen, 0xff));
  };
  for (const detail::completion returns : {detail::completion::finished, detail::completion::queued}) {
    const counting_leg failing{via, dst.subspan(0, dst.size()), bad};
    const auto run_and_ask = [&] {
      run(failing, returns);
      REQUIRE(returns == detail::completion::queued);
      s.sync();
      failing.failures()->rethrow();
    };
    check_throws_saying<std::runtime_error>(run_and_ask, {"cannot read"});
    CHECK(dst.read()[bad] == 0xff);
    CHECK(count_spoilt() <= detail::largest_task);

    run({via, dst.subspan(0, dst.size()), SIZE_MAX}, returns);
    s.sync();
    CHECK(count_spoilt() == 0);
  }
}

}  // namespace ferry::test
