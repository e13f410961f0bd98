// Shared ownership that lets a library be unloaded.
#pragma once

#include <memory>
#include <utility>

namespace tenweld::inline v1::detail {

/// `std::make_shared`, with the count in an allocation of its own. libstdc++'s defines a GNU unique symbol, and
/// `dlclose` never unloads a library that has one, so its workers and its cached memory would stay.
template <class T, class... Args>
std::shared_ptr<T> new_shared(Args&&... args) {
  return std::shared_ptr<T>(new T(std::forward<Args>(args)...));  // NOLINT(modernize-make-shared): see above
}

}  // namespace tenweld::inline v1::detail
