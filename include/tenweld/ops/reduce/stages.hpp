// An assignment with lazy reductions, unfolded into *stages*: one for each reduction that it names, inner ones first,
// and a last one that writes the outputs. A back end runs all stages on a few lines before it goes on to the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "tenweld/expr/pending.hpp"
#include "tenweld/expr/subterms.hpp"
#include "tenweld/layout/overlap.hpp"
#include "tenweld/ops/reduce/plan.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

// Past these, a kernel would be slow to compile, and its parameters too large.
inline constexpr int max_stages = 24;
inline constexpr int max_staged_operands = 20;

/// How many stages and how many operands in memory something unfolds into.
struct stage_count {
  int stages;
  int operands;

  friend constexpr stage_count operator+(stage_count a, stage_count b) {
    return {a.stages + b.stages, a.operands + b.operands};
  }
};

template <class Recipe>
inline constexpr stage_count unfolded_size{0, 1};
template <class... Recipes>
inline constexpr stage_count unfolded_size<type_list<Recipes...>> = (stage_count{0, 0} + ... + unfolded_size<Recipes>);
template <reduction_recipe Recipe>
inline constexpr stage_count unfolded_size<Recipe> = stage_count{1, 0} + unfolded_size<typename Recipe::code::recipes>;

/// What a slot reads: the totals of an earlier stage, or an operand in memory.
struct slot_source {
  bool is_total;
  int index;
};

/// `Reducer` is void for the last stage. What its slots unfold into is numbered from FirstStage and FirstOperand on.
template <class Reducer, class Code, int FirstStage, int FirstOperand, class Recipes = typename Code::recipes,
          class Slots = indices_below<Recipes::size>>
struct stage;

template <class Reducer, class Code, int FirstStage, int FirstOperand, class... Recipes, int... Slots>
struct stage<Reducer, Code, FirstStage, FirstOperand, type_list<Recipes...>, indices<Slots...>> {
  using reducer = Reducer;
  using code = Code;
  static constexpr int index = FirstStage + unfolded_size<type_list<Recipes...>>.stages;
  static constexpr std::uint64_t total_slots = (0ULL | ... | (std::uint64_t{reduction_recipe<Recipes>} << Slots));

  template <int Slot>
  static constexpr stage_count before =
      (stage_count{FirstStage, FirstOperand} + ... + (Slots < Slot ? unfolded_size<Recipes> : stage_count{0, 0}));
  template <int Slot>
  static constexpr bool reads_total = (total_slots >> Slot & 1) != 0;
  template <int Slot>
  static constexpr int source = reads_total<Slot> ? before<Slot + 1>.stages - 1 : before<Slot>.operands;
  static constexpr slot_source sources[sizeof...(Slots) + 1] = {{reads_total<Slots>, source<Slots>}...};

  template <int Slot, class Recipe>
  using stage_of = stage<typename Recipe::reducer, typename Recipe::code, before<Slot>.stages, before<Slot>.operands>;

  /// The stages that it needs, in order, and then itself.
  static auto all() { return decltype((type_list<>{} + ... + stages_of<Slots, Recipes>()) + type_list<stage>{}){}; }

 private:
  template <int Slot, class Recipe>
  static auto stages_of() {
    if constexpr (reduction_recipe<Recipe>) {
      return stage_of<Slot, Recipe>::all();
    } else {
      return type_list<>{};
    }
  }
};

template <int Index, class... Stages>
using stage_at = std::remove_cvref_t<decltype(item_at<Index>(std::declval<tuple<Stages...>>()))>;

/// The outputs come first among the operands.
template <class Program>
using last_stage = stage<void, Program, 0, Program::outputs::size>;

template <class Program>
inline constexpr stage_count program_size =
    stage_count{1, Program::outputs::size} + unfolded_size<typename Program::recipes>;

/// The stages of one assignment, without their types.
struct stage_table {
  struct entry {
    const void* recipe;
    const void* code;
    int same_as;  ///< the first stage that has its totals; only that one runs
  };

  entry stages[max_stages];
  operand operands[max_staged_operands + 1];  ///< one is spare, for merging axes
  loop nest{{nullptr, 0}, operands, 0, 0};    ///< over what each reduction reads
  /// The recipe of each pending operand. Until that is computed, the operand's `data` is an offset into its result.
  const void* recipe_of[max_staged_operands] = {};
  lines shape;
  bool writes_once = false;  ///< the outputs have one element for each line

  template <class Stage>
  [[nodiscard]] const typename Stage::code& code_of() const {
    return *static_cast<const typename Stage::code*>(stages[Stage::index].code);
  }

  /// Merges the axes within lines, and those between them.
  void merge() {
    // The totals repeat along a line and move between lines, which keeps the two kinds of axes from merging.
    operand& totals = operands[nest.operand_count++];
    totals = {nullptr, 1, {}, {}};
    std::int64_t stride = 1;
    for (int axis = shape.axes; axis < nest.rank; stride *= nest.extents[axis++]) totals.strides[axis] = stride;
    merge_axes(nest);
    for (shape.axes = 0; shape.axes < nest.rank && totals.strides[shape.axes] == 0;) ++shape.axes;
    --nest.operand_count;
  }

  [[nodiscard]] bool runs(int stage) const { return stages[stage].same_as == stage; }

  [[nodiscard]] bool read_the_same(slot_source a, slot_source b) const {
    if (a.is_total != b.is_total) return false;
    if (a.is_total) return stages[a.index].same_as == stages[b.index].same_as;
    return recipe_of[a.index] == recipe_of[b.index] && same_elements(operands[a.index], operands[b.index]);
  }
};

/// Fills a `stage_table`, and holds the results of the pending inputs that are no reductions.
template <class Device>
class unfolding : public stage_table {
 public:
  /// `table` has the program's operands over `wanted`, and `owners` the owners of its inputs. Returns false unless
  /// each reduction runs over the same lines, and is read where it lies, and the outputs spare the inputs.
  template <class Program>
  bool unfold(const char* op, int_list wanted, operand* table, const void* const* owners, const Program& code) {
    using last = last_stage<Program>;
    constexpr int outputs = Program::outputs::size;
    nest.operand_count = program_size<Program>.operands;
    nest.output_count = outputs;
    for (int k = 0; k < outputs; ++k) operands[k] = table[k];
    stages[last::index] = {nullptr, &code, last::index};
    return add_slots<last>(table + outputs, owners, typename Program::recipes{},
                           indices_below<Program::inputs::size>{}) &&
           arrange(op, loop(wanted, table, outputs, outputs), wanted);
  }

  /// Computes the other pending inputs.
  void finish(const char* op, const Device& device) {
    for (int i = 0; i < waiting_count_; ++i) {
      waiting& own = waiting_[i];
      int first = 0;
      while (waiting_[first].recipe != own.recipe) ++first;
      if (first == i) {
        own.result =
            evaluation::result_of<storage<Device>>(op, own.recipe, [&] { return own.compute(op, device, own); });
      }
      std::byte*& data = operands[own.index].data;
      if (const auto& result = waiting_[first].result)
        data = static_cast<std::byte*>(result->data()) + reinterpret_cast<std::intptr_t>(data);
    }
  }

 private:
  struct waiting {
    const recipe_node* recipe;
    storage_ptr<Device> (*compute)(const char* op, const Device& device, const waiting& own);
    int index;
    storage_ptr<Device> result;
  };

  template <class Stage, class... Recipes, int... Slots>
  bool add_slots(const operand* inputs, const void* const* owners, type_list<Recipes...> /*recipes*/,
                 indices<Slots...> /*all*/) {
    return (add_slot<Stage, Slots>(inputs[Slots], static_cast<const Recipes*>(owners[Slots])) && ...);
  }

  template <class Stage, int Slot, class Recipe>
  bool add_slot(const operand& x, [[maybe_unused]] const Recipe* recipe) {
    constexpr int source = Stage::template source<Slot>;
    if constexpr (reduction_recipe<Recipe>) {
      return is_in_place(x, recipe, recipe->operand().shape(), recipe->axes()) &&
             add_stage<typename Stage::template stage_of<Slot, Recipe>>(*recipe);
    } else {
      operands[source] = x;
      if constexpr (!std::is_void_v<Recipe>) {
        const auto compute = [](const char* op, const Device& device, const waiting& own) {
          return static_cast<const Recipe*>(own.recipe)->compute(op, device);
        };
        waiting_[waiting_count_++] = {recipe, compute, source, {}};
        recipe_of[source] = recipe;
        const std::intptr_t offset = x.data - reinterpret_cast<const std::byte*>(recipe);
        operands[source].data = static_cast<std::byte*>(const_cast<void*>(address_of(offset)));
      }
      return true;
    }
  }

  template <class Stage, class Recipe>
  bool add_stage(const Recipe& recipe) {
    constexpr int count = Recipe::code::inputs::size;
    operand inputs[count + 1];
    const void* owners[count + 1] = {};
    operand* next = inputs;
    append_operands("", recipe.operand(), next);
    const void** owner = owners;
    for (const auto& leaf : recipe.operand().leaves()) *owner++ = leaf.owner.get();
    if (!add_slots<Stage>(inputs, owners, typename Recipe::code::recipes{}, indices_below<count>{})) return false;

    // Two calls on the same operands, such as a `mean` and that within a `var`, have the same totals too.
    const auto is_twin = [&](int other) {
      if (stages[other].recipe == &recipe) return true;
      if (types_[other] != &type_of<Recipe>) return false;
      const auto& code = *static_cast<const typename Recipe::code*>(stages[other].code);
      bool same = same_function(item_at<0>(code.terms), item_at<0>(recipe.values().terms));
      for (int slot = 0; slot < count; ++slot)
        same = same && read_the_same(sources_[other][slot], Stage::sources[slot]);
      return same;
    };
    stages[Stage::index] = {&recipe, &recipe.values(), 0};
    types_[Stage::index] = &type_of<Recipe>;
    sources_[Stage::index] = Stage::sources;
    while (!is_twin(stages[Stage::index].same_as)) ++stages[Stage::index].same_as;
    return true;
  }

  /// Whether a reduction has the lines of those before it, and `x` reads its totals without a view.
  bool is_in_place(const operand& x, const void* recipe, int_list read, unsigned axes) {
    const loop own(read, nullptr, 0, 0);
    unsigned reduced = 0;
    std::int64_t stride = x.element_size;
    for (int axis = 0; axis < max_rank; ++axis) {
      const bool is_kept = own.extents[axis] != 1 && (axes >> (own.rank - 1 - axis) & 1U) == 0;
      if (x.strides[axis] != (is_kept ? stride : 0)) return false;
      if (reduced_ != 0 && own.extents[axis] != nest.extents[axis]) return false;
      stride *= is_kept ? own.extents[axis] : 1;
      reduced |= own.extents[axis] != 1 && !is_kept ? 1U << axis : 0;
      nest.extents[axis] = own.extents[axis];
    }
    nest.rank = greater(nest.rank, own.rank);
    const unsigned earlier = std::exchange(reduced_, reduced);
    return x.data == recipe && !x.reach.indirect && reduced != 0 && (earlier == 0 || earlier == reduced);
  }

  bool arrange(const char* op, const loop& written, int_list wanted) {
    bool whole = true;
    writes_once = true;
    unsigned chosen = 0;
    for (int axis = 0; axis < max_rank; ++axis) {
      const bool is_reduced = (reduced_ >> axis & 1U) != 0;
      whole = whole && written.extents[axis] == nest.extents[axis];
      writes_once = writes_once && written.extents[axis] == (is_reduced ? 1 : nest.extents[axis]);
      if (is_reduced) chosen |= 1U << (nest.rank - 1 - axis);
    }
    if (nest.size() == 0 || !(whole || writes_once) || nest.operand_count == nest.output_count) return false;
    check_outputs_distinct(op, written, wanted);
    if (outputs_clobber_inputs(nest)) return false;

    shape = arrange_lines(nest, chosen, largest_input(nest), false);
    merge();
    return true;
  }

  template <class Recipe>
  static inline char type_of = 0;  // its address tells types apart

  unsigned reduced_ = 0;  // a bit for each of the loop's axes
  const char* types_[max_stages];
  const slot_source* sources_[max_stages];
  waiting waiting_[max_staged_operands];
  int waiting_count_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
