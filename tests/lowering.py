import jax


def lower_for_accelerators(function, *arguments, float32_convolutions=0):
    """Export for TPU and CUDA, and check that nothing calls back to the host."""
    jitted = function if hasattr(function, "lower") else jax.jit(function)
    exported = jax.export.export(jitted, platforms=("tpu", "cuda"))(*arguments)
    lines = exported.mlir_module().splitlines()
    assert not any("custom_call" in line and "callback" in line for line in lines)
    convolutions = [line for line in lines if "stablehlo.convolution" in line]
    assert (
        sum("xbf16>" not in line or "xf32>" in line for line in convolutions)
        == float32_convolutions
    )
    assert not any(value.dtype.name == "bfloat16" for value in exported.out_avals)
    return exported
