#pragma once

#include <ferry/runtime/detail/memo.hpp>

#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// State that the layers above keep in an engine, which cannot name their types: one object of each, made on first use.
class attachments {
 public:
  template <class T>
  T& attached() {
    // Libraries with hidden symbols each get a key, and so an object, of their own; their kernels differ too.
    static constinit char key = 0;
    const auto make = [] { return std::shared_ptr<void>{new T}; };
    return *static_cast<T*>(objects_.get(&key, make).get());
  }

 private:
  memo<const void*, std::shared_ptr<void>> objects_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
