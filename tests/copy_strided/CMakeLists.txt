ferry_add_test(strided arguments.cu random_layouts.cu routes.cu extents.cu split.cu random_halos.cu halo_steps.cu)
