import jax


def lower_for_accelerators(function, *arguments, convolves=True, float32_convolutions=0):
    """Export for TPU and CUDA, and check that it convolves in bfloat16 and never calls the host."""
    jitted = function if hasattr(function, "lower") else jax.jit(function)
    exported = jax.export.export(jitted, platforms=("tpu", "cuda"))(*arguments)
    lines = exported.mlir_module().splitlines()
    assert not any("custom_call" in line and "callback" in line for line in lines)
    convolutions = [line for line in lines if "stablehlo.convolution" in line]
    assert bool(convolutions) == convolves
    in_float32 = sum("xbf16>" not in line or "xf32>" in line for line in convolutions)
    assert in_float32 == float32_convolutions
    assert not any(value.dtype.name == "bfloat16" for value in exported.out_avals)
    return exported
