#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/detail/convert/element_change.hpp>

#include <deque>

#include "support/places.hpp"

namespace ferry::test {

/// Memory in any places, beside a model of it that a plain loop keeps. Every byte that no piece writes is a guard.
class modelled_memory {
 public:
  memory& add(place where, std::size_t size) {
    models_.push_back(pattern(size, ++patterns_));
    return places_.emplace_back(where, models_.back());
  }

  memory& add(place where, const foreign_memory& given) {
    models_.push_back(pattern(given.range.size(), ++patterns_));
    places_.emplace_back(given, where).write(models_.back());
    return places_.back();
  }

  /// Gives every byte a new value.
  void refill() {
    for (std::size_t i = 0; i < places_.size(); ++i)
      places_[i].write(models_[i] = pattern(places_[i].size(), ++patterns_));
  }

  void expect(std::span<const piece> pieces) {
    for (const piece& each : pieces) {
      if (each.bytes != 0) std::memcpy(model_at(each.dst), model_at(each.src), each.bytes);
    }
  }

  /// `each.bytes` are those of the source.
  void expect(const piece& each, const detail::element_change& change) {
    change.run(reinterpret_cast<std::byte*>(model_at(each.src)), reinterpret_cast<std::byte*>(model_at(each.dst)),
               each.bytes / change.src_bytes);
  }

  void expect(std::span<const block_layer> layers, std::span<const std::size_t> from, std::span<const std::size_t> to,
              const block_options& options) {
    const auto stride = [&](std::size_t given) { return given != 0 ? given : options.block_bytes; };
    for (const block_layer& layer : layers) {
      for (std::size_t i = 0; i < from.size(); ++i) {
        std::memcpy(model_at(&layer.dst()[to[i] * stride(options.dst_stride)]),
                    model_at(&layer.src()[from[i] * stride(options.src_stride)]), options.block_bytes);
      }
    }
  }

  void expect_written(const memory& where, const bytes& content) { models_[index_of(where.data())] = content; }

  void expect_filled(const memory& where, std::uint8_t value) {
    std::memset(model_at(where.data()), value, where.size());
  }

  [[nodiscard]] const bytes& model_of(const memory& where) const { return models_[index_of(where.data())]; }

  [[nodiscard]] bool as_expected() const {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const std::ptrdiff_t wrong = first_difference(places_[i].read(), models_[i]);
      if (wrong == nowhere) continue;
      UNSCOPED_INFO("memory " << i << " differs at byte " << wrong);
      return false;
    }
    return true;
  }

 private:
  [[nodiscard]] std::size_t offset_in(std::size_t index, const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(places_[index].data());
  }

  [[nodiscard]] std::size_t index_of(const void* address) const {
    std::size_t i = 0;
    while (offset_in(i, address) >= models_.at(i).size()) ++i;
    return i;
  }

  std::uint8_t* model_at(const void* address) {
    const std::size_t i = index_of(address);
    return &models_[i][offset_in(i, address)];
  }

  std::deque<memory> places_;
  std::vector<bytes> models_;
  std::uint64_t patterns_ = 0;
};

}  // namespace ferry::test
