#pragma once

#include <ferry/multi/detail/halo/halo_arrays.hpp>
#include <ferry/multi/detail/halo/halo_network.hpp>
#include <ferry/multi/halo_shape.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

#include <cstring>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Runs a step of building a plan. If it fails on any rank, all throw, so that none waits for another. `network` may be
/// null, here and below.
inline void on_all_ranks(halo_network* network, function_ref<void()> step) {
  if (network == nullptr) return step();
  network->on_all_ranks(step);
}

/// All blocks of a halo plan: the members of the first rank's group, then those of the second's.
class halo_census {
 public:
  struct place {
    int rank;
    int gpu;
  };

  /// Throws on every rank if they disagree.
  halo_census(halo_network* network, const halo_shape<3>& shape, std::span<const bound_stream> members,
              const halo_arrays& arrays)
      : fields_(arrays.field_count()) {
    std::vector<record> own;
    for (std::size_t member = 0; member < members.size(); ++member) {
      for (std::size_t field = 0; field < fields_.size(); ++field)
        own.push_back({shape, fields_.size(), members[member].gpu.get(), arrays.of(field)[member]});
    }
    if (network == nullptr) {
      add(0, own, own);
      return;
    }
    const std::vector<std::vector<std::byte>> all = network->all_gather(std::as_bytes(std::span{own}));
    for (int rank = 0; rank < std::ssize(all); ++rank) {
      if (rank == network->rank()) first_own_ = places_.size();
      std::vector<record> theirs(all[rank].size() / sizeof(record));
      std::memcpy(theirs.data(), all[rank].data(), all[rank].size());
      add(rank, theirs, own);
    }
  }

  [[nodiscard]] std::size_t size() const { return places_.size(); }
  [[nodiscard]] std::size_t first_own() const { return first_own_; }
  [[nodiscard]] place place_of(std::size_t block) const { return places_[block]; }
  /// Of those of other ranks, all but the addresses hold.
  [[nodiscard]] std::span<const layout> arrays_of(std::size_t field) const { return fields_[field]; }

 private:
  struct record {
    halo_shape<3> shape;
    std::size_t fields;
    int gpu;
    layout array;
  };

  void add(int rank, std::span<const record> theirs, std::span<const record> own) {
    const halo_shape<3>& a = theirs.front().shape;
    const halo_shape<3>& b = own.front().shape;
    if (a.parts != b.parts || a.width != b.width || a.periodic != b.periodic || a.reach != b.reach ||
        theirs.front().array.rank != own.front().array.rank)
      reject("rank ", rank, " has another halo_shape");
    if (theirs.front().fields != fields_.size())
      reject("rank ", rank, " has ", theirs.front().fields, " fields, not ", fields_.size());
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      const std::size_t field = i % fields_.size();
      if (theirs[i].array.width != own[field].array.width) {
        reject("field ", field, " has elements of ", theirs[i].array.width, " bytes on rank ", rank, ", not of ",
               own[field].array.width);
      }
      if (field == 0) places_.push_back({rank, theirs[i].gpu});
      fields_[field].push_back(theirs[i].array);
    }
  }

  std::vector<place> places_;
  std::vector<std::vector<layout>> fields_;
  std::size_t first_own_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
