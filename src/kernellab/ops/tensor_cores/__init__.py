"""GEMMs of 16-bit matrices on the tensor cores, which `kl.matmul` hands over as a `Product`."""

from kernellab.ops.operands import CUDA_TYPES
from kernellab.ops.product import Product
from kernellab.ops.tensor_cores import hopper, matrices, planning
from kernellab.ops.versions import Version, course_kernel, course_source, device_runs
from kernellab.runtime.device import device

_GENERAL = "tensor_cores/07_general.cu"

# The lab's versions write float32.
LAB_VERSIONS = (
    Version("wmma", "wmma, a warp a tile", "tensor_cores/01_wmma.cu", "matmul_wmma<__nv_bfloat16>", "bf16"),
    Version("mma", "mma.sync, by hand", "tensor_cores/02_mma.cu", "matmul_mma", "bf16"),
    Version("ldmatrix", "Shared tiles and ldmatrix", "tensor_cores/03_ldmatrix.cu", "matmul_ldmatrix", "bf16"),
    Version("swizzle", "Swizzled tiles", "tensor_cores/04_swizzle.cu", "matmul_swizzle", "bf16"),
    Version("pipeline", "A cp.async pipeline", "tensor_cores/05_pipeline.cu", "matmul_pipeline", "bf16"),
)
WGMMA_VERSION = Version("wgmma", "wgmma", "tensor_cores/08_wgmma.cu", "matmul_wgmma", "bf16")
# These take tensor maps in place of a and b.
TMA_VERSIONS = (
    Version("tma", "TMA", "tensor_cores/09_tma.cu", "matmul_tma", "bf16"),
    Version("specialised", "Warp specialisation", "tensor_cores/10_specialised.cu", "matmul_specialised", "bf16"),
    Version("persistent", "A persistent kernel", "tensor_cores/11_persistent.cu", "matmul_persistent", "bf16"),
)
VERSIONS = (*LAB_VERSIONS, WGMMA_VERSION, *TMA_VERSIONS)

_TOKENS, _VOCABULARY = 8192, 50304
# For each of GPT-2's linear layers, the form and the m, n and k of y = x @ w, dx = dy @ w.T and dw = x.T @ dy.
GPT2_PRODUCTS = {
    f"{ins:,} → {outs:,}": (("nn", _TOKENS, outs, ins), ("nt", _TOKENS, ins, outs), ("tn", ins, outs, _TOKENS))
    for ins, outs in ((768, 2304), (768, 768), (768, 3072), (3072, 768))
} | {  # the head shares the embedding table, and so has its weight transposed
    f"768 → {_VOCABULARY:,}": (
        ("nt", _TOKENS, _VOCABULARY, 768),
        ("nn", _TOKENS, 768, _VOCABULARY),
        ("tn", _VOCABULARY, 768, _TOKENS),
    )
}


def work_name(form: str, m: int, n: int, k: int, dtype: str = "bf16") -> str:
    """The name under which a GEMM's times are recorded. `form` has n or t for each operand, t if it is transposed."""
    return f"matmul{'' if form == 'nn' else f'_{form}'}/{m}x{n}x{k}/{dtype}"


def multiply(product: Product) -> bool:
    """Launches the fastest tensor-core kernel that suits the device and the input. False if there is none."""
    if product.a.itemsize != 2 or device().arch < course_source(_GENERAL).arch:
        return False
    if device_runs(hopper.FILE) and matrices.can_load(product):
        planning.run(product)
    else:
        run_general(product)
    return True


def run_general(p: Product) -> None:
    """The mma.sync kernel, which takes any GEMM."""
    kernel = course_kernel(_GENERAL, "matmul_mma_general")[
        CUDA_TYPES[p.a.dtype], p.transpose_a, p.transpose_b, p.epilogue
    ]
    distances = p.lda, p.ldb, p.ldc, p.stride_a, p.stride_b, p.stride_out
    kernel.run(p.out, p.a, p.b, p.bias, p.m, p.n, p.k, p.batch, *distances)
