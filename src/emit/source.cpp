#include "emit/source.h"

#include "emit/assembly.h"
#include "emit/expressions.h"
#include "emit/names.h"
#include "ir/launch_ops.h"
#include "ir/loop_hints.h"
#include "ir/thread_ops.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace tw::emit {
namespace {

namespace scf = mlir::scf;
using mlir::Operation;
using mlir::Value;

/// A longer expression gets a name, which also bounds the nesting that a toolchain sees.
constexpr size_t kLongestInlined = 64;

bool mentions(llvm::StringRef text, llvm::StringRef name) {
  const auto continues = [&](size_t at) {
    return at < text.size() && (llvm::isAlnum(text[at]) || text[at] == '_');
  };
  for (size_t at = text.find(name); at != llvm::StringRef::npos; at = text.find(name, at + 1))
    if (!continues(at - 1) && !continues(at + name.size())) return true;
  return false;
}

bool only_reads(Operation* op) {
  return llvm::isa<ir::GetOp>(op) || (op->getNumRegions() == 0 && mlir::isPure(op));
}

/// Whether C may skip some operand of `op`, or evaluate one again and again.
bool evaluates_irregularly(Operation* op) {
  return llvm::isa<ir::SelectOp, scf::ForOp>(op) ||
         (llvm::isa<ir::BinaryOp>(op) && op->getResult(0).getType().isInteger(1));
}

/// The operations of `block` that can be printed inside their only user.
llvm::DenseSet<Operation*> inlinable_in(mlir::Block& block) {
  struct Place {
    int later_writes = 0;
    bool is_irregular = false;
  };
  llvm::DenseMap<Operation*, Place> operands_place;
  llvm::DenseSet<Operation*> inlinable;
  int later_writes = 0;
  for (Operation& op : llvm::reverse(block)) {
    if (!only_reads(&op)) ++later_writes;
    Place place = {later_writes, false};
    if (only_reads(&op) && op.hasOneUse() && op.user_begin()->getBlock() == &block) {
      const Place user = operands_place.at(*op.user_begin());
      // A read must not pass a write. A call may need all threads, and a conditional read is slow.
      const bool is_fragile = llvm::isa<ir::GetOp, ir::CallOp>(op);
      if (!is_fragile || (user.later_writes == later_writes && !user.is_irregular)) {
        inlinable.insert(&op);
        place = user;
      }
    }
    place.is_irregular |= evaluates_irregularly(&op);
    operands_place[&op] = place;
  }
  return inlinable;
}

std::string name_hint(Value value) {
  if (auto named = value.getLoc()->findInstanceOf<mlir::NameLoc>()) return named.getName().str();
  if (auto call = value.getDefiningOp<ir::CallOp>()) return call.getCallee().str();
  if (value.getDefiningOp<ir::ArrayOp>()) return "array";
  if (llvm::isa<ir::PointerType>(value.getType())) return "p";
  return value.getType().isInteger(1) ? "c" : value.getType().isInteger() ? "n" : "x";
}

void report_unprintable(Operation* op) {
  mlir::emitError(op->getLoc())
      << "this target has no code for '" << op->getName().stripDialect()
      << "' here; that is a fault in Tilewright, so please report it with the kernel";
}

class Printer {
 public:
  Printer(mlir::func::FuncOp kernel, const Spellings& spellings)
      : kernel_(kernel), spellings_(spellings), of_(source_, spellings, kernel->hasAttr(ir::kFastMathAttr)) {
    for (const std::string& word : spellings.reserved_words) names_.declare(word);
  }

  mlir::FailureOr<Source> run() {
    source_.name = identifier(kernel_.getName()) + "_kernel";
    source_.sections = {"types", "kernel"};
    std::vector<std::string> parameters;
    if (!spellings_.leading_parameter.empty()) parameters.push_back(spellings_.leading_parameter);
    for (const mlir::BlockArgument argument : kernel_.getArguments()) {
      auto name = kernel_.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), ir::kNameAttr);
      if (llvm::isa<ir::TensorMapType>(argument.getType())) of_.use_section("tensor_map");
      source_.parameter_types.push_back(of_.type_of(argument));
      parameters.push_back(declaration(argument, name ? name.str() : name_hint(argument)));
    }
    signature(parameters);
    body(kernel_.front(), {});
    line(kernel_, "}");
    if (failed_) return mlir::failure();
    return std::move(source_);
  }

 private:
  void line(Operation* op, const std::string& text) {
    source_.text.append(2 * depth_, ' ').append(text).push_back('\n');
    auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
    source_.lines.push_back(place ? UserLine{place.getFilename().str(), static_cast<int>(place.getLine())}
                                  : UserLine{});
  }

  void signature(const std::vector<std::string>& parameters) {
    constexpr size_t kColumns = 110;
    std::string text = spellings_.kernel(kernel_) + " void " + source_.name + "(";
    for (const std::string& parameter : parameters) {
      if (!text.ends_with('(')) text += ",";
      if (text.size() + parameter.size() > kColumns) line(kernel_, std::exchange(text, "   "));
      text += (text.ends_with('(') ? "" : " ") + parameter;
    }
    line(kernel_, text + ") {");
  }

  /// Names `value`, and gives "type name".
  std::string declaration(Value value, const std::string& hint) {
    const std::string name = names_.declare(hint);
    of_.define(value, {name});
    return of_.type_of(value) + " " + name;
  }

  void statements(mlir::Block& block) {
    const llvm::DenseSet<Operation*> inlinable = inlinable_in(block);
    for (Operation& op : block.without_terminator()) {
      if (llvm::isa<ir::ConstantOp>(op) || (op.use_empty() && only_reads(&op))) continue;
      llvm::TypeSwitch<Operation*>(&op)
          .Case<scf::ForOp, scf::IfOp, scf::WhileOp, ir::ArrayOp, ir::SetOp, ir::AsmOp>(
              [&](auto known) { statement(known); })
          .Default([&](Operation*) { expression(&op, inlinable.contains(&op)); });
    }
  }

  /// Prints a block, indented, and then assigns what it yields to `variables`.
  void body(mlir::Block& block, mlir::ValueRange variables) {
    ++depth_;
    names_.open_scope();
    statements(block);
    if (!variables.empty()) assign(block.getTerminator(), variables, block.getTerminator()->getOperands());
    names_.close_scope();
    --depth_;
  }

  /// All values are read before any variable changes.
  void assign(Operation* op, mlir::ValueRange variables, mlir::ValueRange values) {
    std::vector<std::pair<std::string, std::string>> assignments;
    for (auto [variable, value] : llvm::zip_equal(variables, values)) {
      const std::string name = of_[variable].text;
      std::string text = of_[value].untyped();
      if (text == name) continue;
      if (llvm::any_of(assignments, [&](const auto& earlier) { return mentions(text, earlier.first); })) {
        const std::string next = names_.declare("next_" + name);
        line(op, llvm::formatv("{0} {1} = {2};", of_.type_of(value), next, text));
        text = next;
      }
      assignments.emplace_back(name, text);
    }
    for (const auto& [name, text] : assignments) line(op, llvm::formatv("{0} = {1};", name, text));
  }

  void initialize(Operation* op, Value variable, const Expression& value) {
    line(op, declaration(variable, name_hint(variable)) + " = " + value.untyped() + ";");
  }

  void expression(Operation* op, bool is_inlinable) {
    const std::optional<Expression> spelled = of_.spell(op);
    if (!spelled) return refuse(op);
    if (op->use_empty()) {
      line(op, spelled->text + ";");
    } else if (is_inlinable && spelled->text.size() <= kLongestInlined) {
      of_.define(op->getResult(0), *spelled);
    } else {
      initialize(op, op->getResult(0), *spelled);
    }
  }

  void refuse(Operation* op) {
    if (!std::exchange(failed_, true)) report_unprintable(op);
    for (const Value result : op->getResults()) of_.define(result, {"?"});
  }

  void statement(ir::ArrayOp op) {
    const std::string name = names_.declare(name_hint(op));
    of_.define(op, {name});
    const bool is_cast = llvm::any_of(op->getUsers(), llvm::IsaPred<ir::PointerCastOp>);
    line(op, llvm::formatv("{0}{1} {2}[{3}];", is_cast ? "alignas(16) " : "",
                           of_.scalar_type(op.getType().getElementType()), name, op.getCount()));
  }

  void statement(ir::SetOp op) {
    line(op, of_.element(op.getBase(), op.getIndex()).text + " = " + of_[op.getValue()].untyped() + ";");
  }

  void statement(ir::AsmOp op) {
    for (const Value result : op.getResults()) line(op, declaration(result, name_hint(result)) + ";");
    line(op, asm_statement(op, of_));
  }

  void statement(scf::IfOp op) {
    const Expression condition = of_[op.getCondition()];
    for (const Value result : op.getResults()) line(op, declaration(result, name_hint(result)) + ";");
    line(op, "if (" + condition.text + ") {");
    body(*op.thenBlock(), op.getResults());
    if (op.elseBlock() != nullptr &&
        (op.getNumResults() > 0 || !op.elseBlock()->without_terminator().empty())) {
      line(op, "} else {");
      body(*op.elseBlock(), op.getResults());
    }
    line(op, "}");
  }

  void statement(scf::ForOp op) {
    if (op.getUnsignedCmp()) return refuse(op);
    for (auto [variable, first, result] :
         llvm::zip_equal(op.getRegionIterArgs(), op.getInitArgs(), op.getResults())) {
      initialize(op, variable, of_[first]);
      of_.define(result, of_[variable]);
    }
    auto unroll = op->getAttrOfType<mlir::IntegerAttr>(ir::kUnrollAttr);
    for (const std::string& hint : {unroll ? spellings_.unroll(static_cast<int>(unroll.getInt())) : "",
                                    op->hasAttr(ir::kIndependentAttr) ? spellings_.independent : ""})
      if (!hint.empty()) line(op, hint);

    names_.open_scope();
    const Value counter = op.getInductionVar();
    auto named = llvm::dyn_cast<mlir::NameLoc>(counter.getLoc());
    const std::string name = named ? names_.declare(named.getName()) : names_.declare_counter();
    of_.define(counter, {name});
    Expression stop = of_[op.getUpperBound()];
    stop.text = stop.untyped();
    const std::string step = of_[op.getStep()].untyped();
    line(op, llvm::formatv("for ({0} {1} = {2}; {1} < {3}; {4}) {{", of_.type_of(counter), name,
                           of_[op.getLowerBound()].untyped(), stop.within(Precedence::sum),
                           step == "1" ? "++" + name : name + " += " + step));
    body(*op.getBody(), op.getRegionIterArgs());
    names_.close_scope();
    line(op, "}");
  }

  void statement(scf::WhileOp op) {
    scf::ConditionOp test = op.getConditionOp();
    for (auto [variable, first] : llvm::zip_equal(op.getBeforeArguments(), op.getInits()))
      initialize(op, variable, of_[first]);
    for (auto [result, argument, passed] :
         llvm::zip_equal(op.getResults(), op.getAfterArguments(), test.getArgs())) {
      if (llvm::is_contained(op.getBeforeArguments(), passed)) {
        of_.define(result, of_[passed]);
      } else {
        line(op, declaration(result, name_hint(result)) + ";");
      }
      of_.define(argument, of_[result]);
    }
    line(op, "while (true) {");
    ++depth_;
    names_.open_scope();
    statements(*op.getBeforeBody());
    assign(test, op.getResults(), test.getArgs());
    line(test, "if (!" + of_[test.getCondition()].within(Precedence::prefix) + ") break;");
    --depth_;
    body(*op.getAfterBody(), op.getBeforeArguments());
    names_.close_scope();
    line(op, "}");
  }

  mlir::func::FuncOp kernel_;
  const Spellings& spellings_;
  Source source_;
  Expressions of_;
  Names names_;
  size_t depth_ = 0;
  bool failed_ = false;
};

mlir::LogicalResult check_types(mlir::func::FuncOp kernel) {
  const mlir::WalkResult walk = kernel.walk([&](Operation* op) {
    if (llvm::all_of(op->getResultTypes(), has_spelling) && llvm::all_of(op->getOperandTypes(), has_spelling))
      return mlir::WalkResult::advance();
    report_unprintable(op);
    return mlir::WalkResult::interrupt();
  });
  return mlir::failure(walk.wasInterrupted());
}

mlir::LogicalResult check_language(mlir::func::FuncOp kernel, const Spellings& spellings) {
  if (!spellings.objection) return mlir::success();
  const mlir::WalkResult walk = kernel.walk([&](Operation* op) {
    const std::string objection = spellings.objection(op);
    if (objection.empty()) return mlir::WalkResult::advance();
    mlir::emitError(op->getLoc()) << objection;
    return mlir::WalkResult::interrupt();
  });
  return mlir::failure(walk.wasInterrupted());
}

}  // namespace

Spellings gpu_spellings() {
  const auto kernel = [](mlir::func::FuncOp function) {
    const auto number = [&](llvm::StringRef name) {
      auto attribute = function->getAttrOfType<mlir::IntegerAttr>(name);
      return attribute ? attribute.getInt() : 1;
    };
    const int64_t threads = number(ir::kThreadsAttr), cluster = number(ir::kClusterAttr);
    if (function->hasAttr(ir::kLeanAttr))
      return llvm::formatv("TW_LEAN_KERNEL({0}, {1}, {2})", threads, cluster, number(ir::kLeanAttr)).str();
    const char* kind = function->hasAttr(ir::kSoleBlockAttr) ? "SOLE_" : "";
    return llvm::formatv("TW_{0}KERNEL({1}, {2})", kind, threads, cluster).str();
  };
  const auto unroll = [](int count) {
    return "#pragma unroll" + (count == 0 ? "" : " " + std::to_string(count));
  };
  return {kernel, unroll, ""};
}

mlir::FailureOr<Source> print(mlir::func::FuncOp kernel, const Spellings& spellings) {
  if (mlir::failed(check_types(kernel)) || mlir::failed(check_language(kernel, spellings)))
    return mlir::failure();
  return Printer(kernel, spellings).run();
}

}  // namespace tw::emit
