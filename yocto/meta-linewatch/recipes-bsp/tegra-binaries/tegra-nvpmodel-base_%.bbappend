# Thor's GPU driver takes its gating mask from a file as it loads, before the data partition is mounted. NVIDIA ships a
# placeholder there for nvpmodel to replace, which a read-only root forbids. So the mask is chosen here, and the second
# file tells Linewatch to refuse the power modes that need another.
# nooelint: oelint.func.specific
do_install:append:tegra264() {
    if [ -n "${LINEWATCH_GPU_MASK}" ]; then
        echo "gpu_pg_mask_param=${LINEWATCH_GPU_MASK}" > ${D}/opt/nvidia/l4t-gpusetup/gpu_pg_mask
    else
        bbwarn "Set LINEWATCH_GPU_MASK for this module, or no power mode may apply. See docs/reference/image.md."
    fi
    touch ${D}/opt/nvidia/l4t-gpusetup/mask-is-fixed
}
