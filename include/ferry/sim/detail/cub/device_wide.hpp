#pragma once

// CUB's reductions and scans for a whole device. Each is one kernel, which takes the items in order.

#include <concepts>
#include <ferry/sim/detail/cub/operators.hpp>
#include <ferry/sim/detail/launch.hpp>
#include <functional>
#include <iterator>
#include <limits>

namespace ferry::sim::detail {

template <class Iterator>
using item_of = std::remove_cv_t<typename std::iterator_traits<Iterator>::value_type>;

/// An iterator that can only be written has no type of its own.
template <class Out, class In>
using output_of = std::conditional_t<std::is_void_v<item_of<Out>>, item_of<In>, item_of<Out>>;

template <class Operation, class Initial, class Item>
using accumulator = std::decay_t<std::invoke_result_t<Operation&, Initial&, Item&>>;

/// With no storage, says how much is needed. The kernel writes to it, so that two streams which share it race.
template <class Body, class... Arguments>
cudaError_t run_with_storage(void (*name)(), void* storage, std::size_t& bytes, cudaStream_t stream, Body body,
                             Arguments... arguments) {
  constexpr std::size_t needed = 256;
  if (storage == nullptr) {
    bytes = needed;
    return cudaSuccess;
  }
  if (bytes < needed) return cudaErrorInvalidValue;
  const auto kernel = [body](char* room, Arguments... given) mutable {
    for (std::size_t i = 0; i < needed; ++i) room[i] = -1;
    body(given...);
  };
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (stream == nullptr) stream = cudaStreamPerThread;
#endif
  return launch_algorithm(name, stream, kernel, static_cast<char*>(storage), arguments...);
}

inline void cub_device_reduce() {}
inline void cub_device_scan() {}

}  // namespace ferry::sim::detail

CUB_NAMESPACE_BEGIN

struct DeviceReduce {
  template <class In, class Out, class Operation, class Transform, class T>
  static cudaError_t TransformReduce(void* storage, std::size_t& bytes, In in, Out out, std::ptrdiff_t count,
                                     Operation operation, Transform transform, T initial,
                                     cudaStream_t stream = nullptr) {
    using item = simulated::item_of<In>;
    const auto body = [=](In from, Out to) mutable {
      simulated::accumulator<Operation, T, std::invoke_result_t<Transform&, item&>> total = initial;
      for (std::ptrdiff_t i = 0; i < count; ++i) {
        item next = from[i];
        total = operation(total, transform(next));
      }
      *to = total;
    };
    return simulated::run_with_storage(simulated::cub_device_reduce, storage, bytes, stream, body, in, out);
  }

  template <class In, class Out, class Operation, class T>
  static cudaError_t Reduce(void* storage, std::size_t& bytes, In in, Out out, std::ptrdiff_t count,
                            Operation operation, T initial, cudaStream_t stream = nullptr) {
    return TransformReduce(storage, bytes, in, out, count, operation, std::identity{}, initial, stream);
  }

  template <class In, class Out>
  static cudaError_t Sum(void* storage, std::size_t& bytes, In in, Out out, std::ptrdiff_t count,
                         cudaStream_t stream = nullptr) {
    return Reduce(storage, bytes, in, out, count, simulated::add{}, simulated::output_of<Out, In>{}, stream);
  }

  template <class In, class Out>
  static cudaError_t Min(void* storage, std::size_t& bytes, In in, Out out, std::ptrdiff_t count,
                         cudaStream_t stream = nullptr) {
    return Reduce(storage, bytes, in, out, count, simulated::smaller{}, limits<In>::max(), stream);
  }

  template <class In, class Out>
  static cudaError_t Max(void* storage, std::size_t& bytes, In in, Out out, std::ptrdiff_t count,
                         cudaStream_t stream = nullptr) {
    return Reduce(storage, bytes, in, out, count, simulated::larger{}, limits<In>::lowest(), stream);
  }

 private:
  template <class In>
  struct limits : std::numeric_limits<simulated::item_of<In>> {
    static_assert(limits::is_specialized, "the simulated cub::DeviceReduce::Min and Max need std::numeric_limits");
  };
};

struct DeviceScan {
  template <class In, class Out, class Operation>
  static cudaError_t InclusiveScan(void* storage, std::size_t& bytes, In in, Out out, Operation operation,
                                   std::integral auto count, cudaStream_t stream = nullptr) {
    using item = simulated::item_of<In>;
    const auto body = [=](In from, Out to) mutable {
      if (count <= 0) return;
      simulated::accumulator<Operation, item, item> total = static_cast<item>(from[0]);
      to[0] = total;
      for (decltype(count) i = 1; i < count; ++i) {
        total = operation(total, static_cast<item>(from[i]));
        to[i] = total;
      }
    };
    return simulated::run_with_storage(simulated::cub_device_scan, storage, bytes, stream, body, in, out);
  }

  template <class In, class Out, class Operation, class T>
  static cudaError_t ExclusiveScan(void* storage, std::size_t& bytes, In in, Out out, Operation operation, T initial,
                                   std::integral auto count, cudaStream_t stream = nullptr) {
    using item = simulated::item_of<In>;
    const auto body = [=](In from, Out to) mutable {
      simulated::accumulator<Operation, T, item> total = initial;
      for (decltype(count) i = 0; i < count; ++i) {
        const item next = from[i];  // the output may be the input
        to[i] = total;
        total = operation(total, next);
      }
    };
    return simulated::run_with_storage(simulated::cub_device_scan, storage, bytes, stream, body, in, out);
  }

  template <class In, class Out>
    requires(!std::integral<Out>)  // a stream of 0 would pass for the count
  static cudaError_t InclusiveSum(void* storage, std::size_t& bytes, In in, Out out, std::integral auto count,
                                  cudaStream_t stream = nullptr) {
    return InclusiveScan(storage, bytes, in, out, simulated::add{}, count, stream);
  }

  template <class In, class Out>
    requires(!std::integral<Out>)  // a stream of 0 would pass for the count
  static cudaError_t ExclusiveSum(void* storage, std::size_t& bytes, In in, Out out, std::integral auto count,
                                  cudaStream_t stream = nullptr) {
    return ExclusiveScan(storage, bytes, in, out, simulated::add{}, simulated::item_of<In>{}, count, stream);
  }

  // In place.

  template <class Data>
  static cudaError_t InclusiveSum(void* storage, std::size_t& bytes, Data data, std::integral auto count,
                                  cudaStream_t stream = nullptr) {
    return InclusiveSum(storage, bytes, data, data, count, stream);
  }

  template <class Data>
  static cudaError_t ExclusiveSum(void* storage, std::size_t& bytes, Data data, std::integral auto count,
                                  cudaStream_t stream = nullptr) {
    return ExclusiveSum(storage, bytes, data, data, count, stream);
  }
};

CUB_NAMESPACE_END
