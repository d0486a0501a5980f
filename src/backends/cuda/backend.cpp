#include "backends/cuda/backend.h"

#include "backends/cuda/blame.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/launcher.h"
#include "backends/cuda/lines.h"
#include "backends/cuda/nvrtc.h"
#include "backends/cuda/ptxas.h"
#include "backends/cuda/source.h"
#include "tilewright/error.h"

namespace tw::backends::cuda {
namespace {

class CudaBackend : public Launcher {
 public:
  emit::Spellings spellings() const override { return emit::gpu_spellings(); }

  std::string source(const runtime::Printed& printed, const target::Target& /*target*/) const override {
    return device_source(printed.sources);
  }

  runtime::Binary build(const std::string& source, const runtime::Printed& printed,
                        const target::Target& target) const override {
    try {
      const std::string text = with_user_lines(source, printed.sources);
      runtime::Binary binary = compile(text, target.name);
      // Both a lean kernel's cap and the assembler's own only guess at how many registers a kernel can spare.
      constexpr int kHighestCap = 128;
      if (binary.resources.spill_bytes == 0 || binary.resources.registers > kHighestCap) return binary;
      runtime::Binary uncapped = compile("#define TW_UNCAPPED\n" + text, target.name);
      return std::move(uncapped.resources.spill_bytes < binary.resources.spill_bytes ? uncapped : binary);
    } catch (const CompileError&) {
      blame_inline_instruction(source, printed.sources, target.name);
      throw;
    }
  }

  std::string toolchain() const override { return "NVRTC " + version_text(nvrtc_version()); }

  std::string assembly(const std::string& /*source*/, const runtime::Binary& binary) const override {
    return binary.has_old_lines ? without_lines(binary.assembly) : binary.assembly;
  }

  std::string assemble(const std::string& text, const target::Target& target) const override {
    return assemble_ptx(text, target.name);
  }
};

}  // namespace

const runtime::Backend& backend() {
  static const auto* const instance = new CudaBackend;
  return *instance;
}

}  // namespace tw::backends::cuda
