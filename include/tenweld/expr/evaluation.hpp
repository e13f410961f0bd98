// One evaluation of an expression whose pending inputs read each other, as those of residual blocks do. A recipe that
// several expressions read is computed once, and its result kept until the last of them has it.
#pragma once

#include <memory>
#include <utility>
#include <vector>
#include "tenweld/base/verbose.hpp"

namespace tenweld::inline v1::detail {

/// The base of each recipe.
struct recipe_node {
  /// The recipes in each of its operands, which those keep alive. One that two operands read is here twice.
  std::vector<const recipe_node*> inputs;
};

/// Lives while an op resolves its pending inputs. Only the outermost on a thread does anything.
class evaluation {
 public:
  /// `roots` are the distinct recipes that the op reads.
  explicit evaluation(const std::vector<const recipe_node*>& roots) {
    if (outer_ != nullptr) return;
    count_readers(roots);
    current = this;
  }
  evaluation(const evaluation&) = delete;
  evaluation& operator=(const evaluation&) = delete;
  ~evaluation() { current = outer_; }

  /// Whether other expressions read it too, so that it must go through memory.
  [[nodiscard]] static bool is_shared(const recipe_node* recipe) {
    const entry* own = current->find(recipe);
    return own != nullptr && (own->readers > 1 || own->result);
  }

  /// What `compute()` gives or gave. Call it once for each expression that reads the recipe.
  template <class Storage, class Compute>
  static std::shared_ptr<Storage> result_of(const char* op, const recipe_node* recipe, const Compute& compute) {
    const auto compute_aloud = [&] {
      std::shared_ptr<Storage> result = compute();
      if (result) explain(op, "a temporary of ", result->bytes(), " bytes, for a lazy result that could not be fused");
      return result;
    };
    entry* const own = current->find(recipe);
    if (own == nullptr) return compute_aloud();
    if (!own->result) own->result = compute_aloud();
    const std::shared_ptr<void> result = --own->readers > 0 ? own->result : std::exchange(own->result, nullptr);
    return std::static_pointer_cast<Storage>(result);
  }

 private:
  struct entry {
    const recipe_node* recipe;
    int readers;
    std::shared_ptr<void> result;
  };

  entry* find(const recipe_node* recipe) {
    for (entry& each : entries_) {
      if (each.recipe == recipe) return &each;
    }
    return nullptr;
  }

  void count_readers(const std::vector<const recipe_node*>& recipes) {
    for (const recipe_node* recipe : recipes) {
      if (entry* known = find(recipe)) {
        ++known->readers;
      } else {
        entries_.push_back({recipe, 1, nullptr});
        count_readers(recipe->inputs);
      }
    }
  }

  static inline thread_local evaluation* current = nullptr;
  evaluation* outer_ = current;
  std::vector<entry> entries_;
};

}  // namespace tenweld::inline v1::detail
