"""CUDA's headers that need only a line or two here. They are written out for each compile."""

# wb/device.h gives every kernel what these declare. curand.h is for host code, which is left out.
ALREADY_INCLUDED = """builtin_types.h cuda.h cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h curand.h
    device_atomic_functions.h device_functions.h device_launch_parameters.h driver_types.h math_functions.h
    vector_functions.h vector_types.h"""
ALSO_IN_CUDA_STD = """algorithm array atomic bit cassert cfloat climits cmath complex concepts cstddef cstdint
    cstdlib cstring functional limits numeric optional span tuple type_traits utility"""
PART_OF = {
    "cooperative_groups/memcpy_async.h": "cooperative_groups.h",
    "cooperative_groups/reduce.h": "cooperative_groups.h",
    "cooperative_groups/scan.h": "cooperative_groups.h",
    "cuda/barrier": "cuda/pipeline",
    "cuda_pipeline_primitives.h": "cuda_pipeline.h",
}

STUBS = {name: "" for name in ALREADY_INCLUDED.split()}
STUBS |= {name: f"#include <{whole}>\n" for name, whole in PART_OF.items()}
STUBS |= {
    f"cuda/std/{name}": f"#include <{name}>\nnamespace cuda {{ namespace std = ::std; }}\n"
    for name in ALSO_IN_CUDA_STD.split()
}
