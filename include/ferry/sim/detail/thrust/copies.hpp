#pragma once

// Thrust's copies, and what a device_reference does with its element.

#include <thrust/detail/config.h>
#include <thrust/detail/raw_pointer_cast.h>
#include <thrust/system/cuda/detail/cross_system.h>
#include <thrust/type_traits/is_contiguous_iterator.h>
#include <thrust/type_traits/is_trivially_relocatable.h>

#include <ferry/sim/detail/thrust/work.hpp>
#include <iterator>
#include <memory>

namespace ferry::sim::detail {

template <class Iterator>
using value_of = std::remove_const_t<typename THRUST_NS_QUALIFIER::iterator_traits<Iterator>::value_type>;

template <class In, class Out>
concept copied_as_bytes =
    THRUST_NS_QUALIFIER::is_contiguous_iterator<In>::value && THRUST_NS_QUALIFIER::is_contiguous_iterator<Out>::value &&
    std::is_same_v<value_of<In>, value_of<Out>> && THRUST_NS_QUALIFIER::is_trivially_relocatable<value_of<In>>::value;

template <class Iterator>
auto* address_at(Iterator position) {
  return THRUST_NS_QUALIFIER::raw_pointer_cast(&*position);
}

/// std::distance does not know the categories of Thrust's own iterators.
template <class Iterator>
std::ptrdiff_t count_between(Iterator first, Iterator last) {
  if constexpr (requires { last - first; }) {
    return last - first;
  } else {
    return std::distance(first, last);
  }
}

/// Room on the host for elements whose bytes go to a GPU, or come from one.
template <class T>
auto host_room(std::size_t count) {
  const auto release = [count](T* start) { std::allocator<T>{}.deallocate(start, count); };
  return std::unique_ptr<T, decltype(release)>{std::allocator<T>{}.allocate(count), release};
}

inline constexpr auto assign_each = [](auto from, std::ptrdiff_t count, auto to) {
  for (; count > 0; --count, ++from, ++to) *to = *from;
};

inline constexpr auto construct_each = []<class T>(auto from, std::ptrdiff_t count, T* to) {
  for (; count > 0; --count, ++from, ++to) ::new (static_cast<void*>(to)) T(static_cast<const T&>(*from));
};

inline void thrust_copy() {}
inline void thrust_iter_swap() {}

template <class Policy, class In, class Out>
void copy_within_gpus(Policy& policy, In from, std::ptrdiff_t count, Out to) {
  if constexpr (copied_as_bytes<In, Out>) {
    check_for_thrust(cudaMemcpyAsync(address_at(to), address_at(from), count * sizeof(value_of<In>), cudaMemcpyDefault,
                                     stream_of(policy)));
    finish_algorithm(policy);
  } else {
    run_algorithm(thrust_copy, policy, assign_each, from, count, to);
  }
}

template <class Policy, class In, class Out>
void copy_to_gpu(Policy& policy, In from, std::ptrdiff_t count, Out to) {
  using value = value_of<In>;
  if constexpr (copied_as_bytes<In, Out>) {
    copy_and_wait(policy, address_at(to), address_at(from), count * sizeof(value), cudaMemcpyHostToDevice);
  } else {
    const auto packed = host_room<value>(count);
    const temporary_memory<value, Policy> arrived{policy, count};
    construct_each(from, count, packed.get());
    copy_and_wait(policy, arrived.get(), packed.get(), count * sizeof(value), cudaMemcpyHostToDevice);
    std::destroy_n(packed.get(), count);
    run_algorithm(thrust_copy, policy, assign_each, arrived.get(), count, to);
  }
}

template <class Policy, class In, class Out>
Out copy_to_host(Policy& policy, In from, std::ptrdiff_t count, Out to) {
  using value = value_of<In>;
  if constexpr (copied_as_bytes<In, Out>) {
    copy_and_wait(policy, address_at(to), address_at(from), count * sizeof(value), cudaMemcpyDeviceToHost);
    return to + count;
  } else {
    const temporary_memory<value, Policy> packed{policy, count};
    const auto arrived = host_room<value>(count);
    run_algorithm(thrust_copy, policy, construct_each, from, count, packed.get());
    copy_and_wait(policy, arrived.get(), packed.get(), count * sizeof(value), cudaMemcpyDeviceToHost);
    for (std::ptrdiff_t i = 0; i < count; ++i, ++to) *to = arrived.get()[i];
    return to;
  }
}

}  // namespace ferry::sim::detail

THRUST_NAMESPACE_BEGIN
namespace cuda_cub {

namespace simulated = ::ferry::sim::detail;

template <class Derived, class In, class Size, class Out>
Out copy_n(execution_policy<Derived>& policy, In first, Size count, Out result) {
  if (count <= 0) return result;
  if (simulated::in_kernel()) {
    simulated::assign_each(first, count, result);
  } else {
    simulated::copy_within_gpus(derived_cast(policy), first, count, result);
  }
  return result + count;
}

template <class From, class To, class In, class Size, class Out>
Out copy_n(cross_system<From, To> systems, In first, Size count, Out result) {
  if (count <= 0) return result;
  if constexpr (std::is_convertible_v<From, tag>) {
    return simulated::copy_to_host(derived_cast(systems.sys1), first, count, result);
  } else {
    simulated::copy_to_gpu(derived_cast(systems.sys2), first, count, result);
    return result + count;
  }
}

template <class Derived, class In, class Out>
Out copy(execution_policy<Derived>& policy, In first, In last, Out result) {
  return cuda_cub::copy_n(derived_cast(policy), first, simulated::count_between(first, last), result);
}

template <class Derived, class Pointer>
simulated::value_of<Pointer> get_value(execution_policy<Derived>& policy, Pointer from) {
  if (simulated::in_kernel()) return *raw_pointer_cast(from);
  return simulated::download(derived_cast(policy), raw_pointer_cast(from));
}

template <class Derived, class To, class From>
void assign_value(execution_policy<Derived>& policy, To to, From from) {
  if (simulated::in_kernel()) {
    *raw_pointer_cast(to) = *raw_pointer_cast(from);
  } else if constexpr (requires { derived_cast(policy).rotate(); }) {  // it names the destination's system first
    cuda_cub::copy_n(derived_cast(policy).rotate(), raw_pointer_cast(from), 1, raw_pointer_cast(to));
  } else {
    cuda_cub::copy_n(policy, raw_pointer_cast(from), 1, raw_pointer_cast(to));
  }
}

template <class Derived, class First, class Second>
void iter_swap(execution_policy<Derived>& policy, First first, Second second) {
  const auto exchange = [](auto* one, auto* other) { std::ranges::swap(*one, *other); };
  simulated::run_algorithm(simulated::thrust_iter_swap, derived_cast(policy), exchange, raw_pointer_cast(first),
                           raw_pointer_cast(second));
}

}  // namespace cuda_cub
THRUST_NAMESPACE_END

// Last, because it needs Thrust's references, which need this file.
#include <thrust/memory.h>
