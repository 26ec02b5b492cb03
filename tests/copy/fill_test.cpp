#include <array>

#include "support/core.hpp"

namespace ferry::test {
namespace {

template <class T>
void check_fill(place where, const T& value, std::size_t count, std::size_t offset, engine& via) {
  CAPTURE(where, sizeof(T), count, offset);
  bytes expected = pattern(offset + count * sizeof(T) + 5, 1);
  memory target{where, expected};
  for (std::size_t i = 0; i < count; ++i) std::memcpy(&expected[offset + i * sizeof(T)], &value, sizeof(T));
  ferry::fill(std::span{reinterpret_cast<T*>(target.data() + offset), count}, value, via);
  CHECK(first_difference(target.read(), expected) == nowhere);
}

}  // namespace

TEST_CASE("fill sets every element, of any type, in any place") {
  need_gpus();
  engine e{cramped};
  for (const place where : all_places()) {
    check_fill(where, 0.0, 1000, 8, e);
    check_fill(where, 1.5F, 1001, 4, e);
    check_fill(where, 2.5, 1, 0, e);
    check_fill(where, std::array<char, 4>{1, 2, 3, 4}, 99, 1, e);
    check_fill(where, std::array<char, 3>{1, 2, 3}, 30001, 2, e);
    check_fill(where, std::array<int, 100>{1, 2, 3}, 7, 0, e);
    check_fill(where, 1, 0, 0, e);
  }
}

TEST_CASE("an async fill is in stream order, on a stream of any GPU") {
  need_gpus();
  engine e{cramped};
  for (const place where : {place{storage::pageable}, place{storage::plain, last_gpu()}}) {
    const stream s{device{0}};
    const stream writer{device{where.gpu}};
    memory target{where, 64};
    gate late{writer};
    target.set_in_order(1, writer);
    s.wait(writer);
    ferry::fill_async(target, 2, s, e);
    let_others_run();
    late.open();
    s.sync();
    CHECK(target.read() == bytes(64, 2));
    ferry::fill(target, 3, s, e);
    CHECK(target.read() == bytes(64, 3));
  }
}

}  // namespace ferry::test
